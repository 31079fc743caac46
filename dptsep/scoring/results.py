"""RESULTS.md: the scores of experiments, with what is needed to set them beside a paper's."""

import re
from collections.abc import Sequence
from pathlib import Path

from pydantic import ConfigDict, TypeAdapter, ValidationError

from dptsep.errors import DptsepError
from dptsep.scoring.annotations import MAX_ANNOTATION_BYTES, read_json
from dptsep.scoring.metrics import METRICS
from dptsep.scoring.statistics import Summary
from dptsep.scoring.systems import find_final_and_best_step, read_curves
from dptsep.scoring.tables import escape_markdown, format_interval, format_markdown
from dptsep.utils.files import read_text


def read_summary(path: Path) -> Summary:
    """The output of `dptsep score --json`, of this release or an earlier one."""
    try:
        summary = TypeAdapter(Summary, config=ConfigDict(allow_inf_nan=False)).validate_python(
            read_json(path)
        )
    except ValidationError:
        summary = {}
    if not summary.get("utterances") or summary.keys().isdisjoint(METRICS):
        raise DptsepError(f"{path}: not the output of dptsep score --json; run the scoring stage again")
    return summary


def _format_metric(summary: Summary, name: str) -> str:
    text = format_interval(name, *(summary.get(name + suffix) for suffix in ("", "_low", "_high")))
    unscored_count = summary.get(f"{name}_unscored")
    return f"{text}, {unscored_count:.0f} unscored" if unscored_count and text != "-" else text


def format_summaries(summaries: dict[str, Summary]) -> str:
    """A Markdown table with a row for each set."""
    names = [name for name in METRICS if any(row.get(name) is not None for row in summaries.values())]
    rows = [
        [label, f"{summary['utterances']:.0f}", *(_format_metric(summary, name) for name in names)]
        for label, summary in summaries.items()
    ]
    return format_markdown([["Set", "Utterances", *(METRICS[name].title for name in names)], *rows])


def _read_card_introduction(path: Path) -> str:
    """The text between a model card's title and its first section, on one line."""
    text = "\n".join(read_text(path, MAX_ANNOTATION_BYTES).splitlines())
    text = re.sub(r"\A---\n.*?\n---\n", "", text, flags=re.DOTALL).strip()
    return " ".join(text.partition("\n")[2].partition("\n#")[0].split())


def _read_versions(path: Path) -> str:
    match read_json(path):
        case [*_, {"versions": dict(versions)}]:
            return ", ".join(f"{name} {version}" for name, version in versions.items()) + "."
    raise DptsepError(f"{path}: expected a list of runs, each with 'versions'")


def format_results(experiments: Sequence[Path]) -> str:
    paragraphs = ["# Results", "Means, with their 95% bootstrap intervals. Ratios are in dB."]
    for directory in experiments:
        if not (paths := sorted(directory.glob("*/scores.json"))):
            raise DptsepError(f"{directory}: holds no */scores.json; run the recipe's scoring stage first")
        paragraphs.append(f"## {escape_markdown(directory.absolute().name)}")
        if (card := directory / "model/README.md").exists():
            paragraphs.append(_read_card_introduction(card))
        if (log := directory / "metrics.csv").exists() and (
            steps := find_final_and_best_step(read_curves(log))
        ):
            paragraphs.append("Steps trained: {:,}. Best step: {:,}.".format(*steps))
        if (history := directory / "runs.json").exists():
            paragraphs.append(_read_versions(history))
        paragraphs.append(format_summaries({path.parent.name: read_summary(path) for path in paths}))
    return "\n\n".join(paragraphs) + "\n"
