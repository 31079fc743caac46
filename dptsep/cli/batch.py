"""What `separate` and `transcribe` share: their options for a batch, its progress, and its report."""

import json
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from dptsep.cli.common import describe, print_message
from dptsep.errors import DptsepError
from dptsep.utils.progress import progress_bar

if TYPE_CHECKING:
    from rich.progress import TaskID

    from dptsep.separate.batch import Outcome
    from dptsep.separate.first_pass import Progress
    from dptsep.separate.inputs import Input
    from dptsep.separate.job import JobResult

Inputs = Annotated[
    list[str], typer.Argument(help="Files, directories, wav.scp lists, or - for standard input.")
]
Speakers = Annotated[int | None, Option(min=1, help="The number of speakers. By default they are counted.")]
Channel = Annotated[str, Option(help="auto, mix, each, or a channel's number, from 1.")]
Enroll = Annotated[
    list[str] | None, Option(help="NAME=SAMPLE, or a directory of samples: names that speaker; may repeat.")
]
Salvage = Annotated[bool, Option("--salvage", help="Use what can be read of a damaged file.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]
SkipExisting = Annotated[
    bool, Option("--skip-existing", help="Keep earlier results that are complete and current.")
]
AsJson = Annotated[bool, Option("--json", help="Print a line of JSON for each input.")]


def parse_enrollment(values: Sequence[str] | None) -> list[tuple[str, Path]]:
    from dptsep.separate.enrollment import find_samples

    samples = []
    for value in values or ():
        name, separator, path = value.partition("=")
        is_named = separator and not Path(value).exists()
        samples += [(name, Path(path).expanduser())] if is_named else find_samples(Path(value))
    return samples


def parse_channel(channel: str) -> Any:
    return int(channel) if channel.isdecimal() else channel


def check_overwrite_options(overwrite: bool, skip_existing: bool) -> None:
    if overwrite and skip_existing:
        raise DptsepError("give --overwrite or --skip-existing, not both")


def run_batch(
    process: Callable[["Input", "Progress"], "JobResult"],
    items: Sequence["Input"],
    job_count: int,
    as_json: bool,
    done_status: str,
) -> None:
    """Continue past failed inputs, and then exit with status 1."""
    from dptsep.separate.batch import run_jobs

    failed = []
    with progress_bar() as bar:
        files = bar.add_task("files", total=len(items), visible=len(items) > 1)
        tasks: dict[str, TaskID] = {}

        def show_progress(item: "Input", done: float, total: float | None) -> None:
            if item.stem not in tasks:
                tasks[item.stem] = bar.add_task(item.stem)
            bar.update(tasks[item.stem], completed=done, total=total, visible=not total or done < total - 1)

        with closing(run_jobs(process, items, job_count, show_progress)) as outcomes:
            for item, outcome in outcomes:
                bar.advance(files)
                if item.stem in tasks:
                    bar.remove_task(tasks.pop(item.stem))
                _print_outcome(item, outcome, as_json, done_status)
                if isinstance(outcome, Exception):
                    failed.append(item.name)
    if failed and len(items) > 1:
        print_message(f"{len(failed)} of {len(items)} inputs failed: {', '.join(failed)}")
    raise typer.Exit(1 if failed else 0)


def _print_outcome(item: "Input", outcome: "Outcome", as_json: bool, done_status: str) -> None:
    record: dict[str, Any] = {"input": item.name}
    if isinstance(outcome, Exception):
        message = (
            describe(outcome) if isinstance(outcome, DptsepError) else f"{item.name}: {describe(outcome)}"
        )
        print_message(message)
        record |= {"status": "failed", "error": message}
    else:
        for warning in outcome.warnings:
            print_message(warning)
        status = "skipped" if outcome.seconds is None else done_status
        record |= {
            "status": status,
            "outputs": list(map(str, outcome.paths)),
            "seconds": outcome.seconds,
            "speakers": [speaker._asdict() for speaker in outcome.speakers],
            "notes": outcome.warnings,
        }
    for line in [json.dumps(record)] if as_json else record.get("outputs", []):
        print(line, flush=True)
