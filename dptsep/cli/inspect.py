"""`dptsep inspect`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dptsep.cli.common import Task
from dptsep.errors import DptsepError, needs_extra


def inspect(
    model: Annotated[str, Argument(help="A model, as --model takes it.")],
    audio: Annotated[Path, Argument(help="A recording.")],
    out: Annotated[Path | None, Option("--out", "-o", help="By default <name>_inspect.html.")] = None,
    start: Annotated[float, Option(min=0, help="Where to start in the recording, in seconds.")] = 0,
    seconds: Annotated[float, Option(min=0.1, max=10, help="How much of it to take.")] = 4,
    task: Task = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier page.")] = False,
) -> None:
    """Write a page of a model's attention maps, masks, gates and routers, and of what its parts cost."""
    from dptsep.audio.reader import read_mono
    from dptsep.data.directory import MAX_SECONDS
    from dptsep.pretrained.loading import load_weighted, with_task
    from dptsep.utils.outputs import OutputFile, get_file_id, is_stream

    with needs_extra("report"):
        from dptsep.report.inspection import inspection_page, is_inspection_page

    if not start < MAX_SECONDS:
        raise DptsepError(f"--start ({start:g}) must be a number of seconds below {MAX_SECONDS:g}")
    out = out or Path(f"{audio.stem}_inspect.html")
    output = OutputFile(
        out, overwrite=overwrite, input_ids={get_file_id(audio)}, is_legacy_file=is_inspection_page
    )
    output.check()
    network = with_task(load_weighted(model), task, model)
    mixture, _ = read_mono(audio, network.config.sample_rate, start, start + seconds, or_less=True)
    if not mixture.any():
        raise DptsepError(f"{audio}: has no sound from {start:g} to {start + seconds:g} s")
    output.write_text(inspection_page(f"{model} on {audio.name}", network, mixture))
    if not is_stream(out):
        print(out)
