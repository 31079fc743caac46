"""The JSON that each evaluation prints, and a model card's tables, which are generated from it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from dptsep.scoring.annotations import read_json
from dptsep.scoring.metrics import METRICS, Metric
from dptsep.scoring.results import format_summaries, read_summary
from dptsep.scoring.tables import Cells, format_markdown
from dptsep.utils.settings import Settings, parse_settings

COLUMNS = METRICS | {
    "count": Metric("Count", ",.0f"),
    "word_count": Metric("Words", ",.0f"),
    "lead": Metric("Lead, dB", ".1f"),
    "idle_level": Metric("Other tracks, dB", ".0f"),
    "clean": Metric("clean: SI-SNRi", ".2f"),
    "sum_level": Metric("clean: the sum of the tracks against the input, dB", ".2f"),
    "noise": Metric("noise 10 dB below the speech: SI-SNRi", ".2f"),
    "room": Metric("a room with RT60 0.3 to 0.6 s: SI-SNRi against the reverberant sources", ".2f"),
    "48khz": Metric("at 48 kHz: SI-SNRi", ".2f"),
    "8khz": Metric("at 8 kHz: SI-SNRi", ".2f"),
    "quiet_speaker": Metric("a speaker 10 dB below the other: that speaker's SI-SNRi", ".2f"),
    "single_speaker": Metric("one speaker: median SI-SNR", ".1f"),
    "single_speaker_idle_level": Metric("one speaker: median level of the other tracks, dB", ".0f"),
}

Values = dict[str, float]
"""By the names in `COLUMNS`."""


class Evaluation(Settings):
    kind: Literal["conditions", "conversations", "leads", "sexes", "words"]
    settings: dict[str, Any] = {}  # noqa: RUF012
    groups: dict[str, Values]
    """The rows of its table, by label."""
    cases: list[Values] = []  # noqa: RUF012
    """What the groups summarize."""


def _tabulate_groups(kind: str, groups: Sequence[tuple[str, Values]]) -> Cells:
    columns = {name: COLUMNS.get(name, Metric(name, "g")) for _, values in groups for name in values}
    rows = [
        [label, *(column.format_value(values.get(name)) for name, column in columns.items())]
        for label, values in groups
    ]
    cells = [[kind.capitalize(), *(column.title for column in columns.values())], *rows]
    return list(zip(*cells)) if kind == "conditions" else cells


def format_card_tables(paths: Sequence[Path]) -> str:
    """One Markdown table for the files of `dptsep score --json`, and one for each kind of evaluation."""
    summaries = {}
    groups_by_kind: dict[str, list[tuple[str, Values]]] = {}
    for path in paths:
        if isinstance(values := read_json(path), dict) and "kind" in values:
            evaluation = parse_settings(Evaluation, values, path)
            groups_by_kind.setdefault(evaluation.kind, []).extend(evaluation.groups.items())
        else:
            label = path.stem if path.stem != "scores" else path.absolute().parent.name
            summaries[str(path) if label in summaries else label] = read_summary(path)
    tables = [format_summaries(summaries)] if summaries else []
    tables += [format_markdown(_tabulate_groups(*item)) for item in groups_by_kind.items()]
    return "\n\n".join(tables)
