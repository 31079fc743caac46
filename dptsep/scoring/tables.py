"""Scores as aligned text, Markdown and CSV."""

import csv
import io
import re
from collections.abc import Sequence

from dptsep.scoring.metrics import METRICS, WEIGHTS, ScoreTable, list_metrics
from dptsep.scoring.statistics import Summary

Cells = Sequence[Sequence[str]]
"""Rows of a table, the header first."""

FORMULA_PREFIXES = tuple("=+-@\t\r")  # A spreadsheet evaluates a cell that starts with one of these.


def align_columns(cells: Cells) -> str:
    """The first column to the left, and the others to the right."""
    label_width, *widths = (max(map(len, column)) for column in zip(*cells))
    return "\n".join(
        "  ".join([label.ljust(label_width), *map(str.rjust, values, widths)]) for label, *values in cells
    )


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*|<>\[\]&~]|\b_|_\b)", r"\\\1", " ".join(text.split()))


def format_markdown(cells: Cells) -> str:
    header, *rows = ("| " + " | ".join(map(escape_markdown, row)) + " |" for row in cells)
    return "\n".join([header, "|---" * len(cells[0]) + "|", *rows])


def format_interval(name: str, mean: float | None, low: float | None, high: float | None) -> str:
    return (
        "-" if mean is None else "{} ({} to {})".format(*map(METRICS[name].format_value, (mean, low, high)))
    )


def tabulate_recordings(table: ScoreTable) -> Cells:
    names = list_metrics(table)
    rows = [
        [key, *(METRICS[name].format_value(row.values.get(name)) for name in names)]
        for key, row in table.items()
    ]
    return [["utterance", *(METRICS[name].title for name in names)], *rows]


def tabulate_summary(summary: Summary, names: Sequence[str]) -> Cells:
    """Three rows without a header."""
    return [
        [label, *(METRICS[name].format_value(summary[name + suffix]) for name in names)]
        for label, suffix in (("mean", ""), ("95% from", "_low"), ("95% to", "_high"))
    ]


def format_scores(table: ScoreTable, summary: Summary) -> str:
    return align_columns([*tabulate_recordings(table), *tabulate_summary(summary, list_metrics(table))])


def format_csv(table: ScoreTable) -> str:
    columns = list_metrics(table)
    columns += [name for name in WEIGHTS if any(name in row.values for row in table.values())]
    writer = csv.writer(file := io.StringIO())
    writer.writerow(["utterance", *columns, "unscored"])
    for key, row in table.items():
        values = [f"{row.values[name]:.6f}" if name in row.values else "" for name in columns]
        reasons = "; ".join(f"{name}: {reason}" for name, reason in row.unscored.items())
        writer.writerow([f"'{key}" if key.startswith(FORMULA_PREFIXES) else key, *values, reasons])
    return file.getvalue()


def describe_unscored(table: ScoreTable) -> list[str]:
    """Lines that count and name the unscored recordings. Metrics with the same ones share a line."""
    titles: dict[tuple[str, ...], list[str]] = {}
    for name, metric in METRICS.items():
        entries = tuple(f"{key} ({row.unscored[name]})" for key, row in table.items() if name in row.unscored)
        if entries:
            titles.setdefault(entries, []).append(metric.title)
    return [
        f"no {', '.join(group)} for {len(entries)} of {len(table)}: {', '.join(entries)}"
        for entries, group in titles.items()
    ]
