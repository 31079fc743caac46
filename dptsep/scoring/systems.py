"""Reading what `dptsep compare` compares: score files and experiment directories."""

import re
from dataclasses import dataclass
from pathlib import Path

from dptsep.data.corpora.tables import parse_number, read_csv
from dptsep.errors import DptsepError
from dptsep.scoring.metrics import METRICS, WEIGHTS, Scores, ScoreTable
from dptsep.scoring.tables import FORMULA_PREFIXES

CURVES = {"valid_si_snri": "Validation SI-SNRi, dB", "loss": "Training loss"}

Curve = dict[int, float]
"""By step."""


@dataclass(frozen=True)
class System:
    name: str
    tables: dict[str, ScoreTable]
    """By the name of the test set."""
    curves: dict[str, Curve]
    """By the names in `CURVES`. A score file has none."""


def read_score_table(path: Path, allow_empty: bool = False) -> ScoreTable:
    """The output of `dptsep score --csv`."""
    table: ScoreTable = {}
    for row in read_csv(path, ["utterance"], [*METRICS, *WEIGHTS, "unscored"], allow_empty):
        key, reasons = row.pop("utterance"), row.pop("unscored", "")
        key = key.removeprefix("'") if key[1:].startswith(FORMULA_PREFIXES) else key
        if key in table:
            raise DptsepError(f"{path}: utterance {key!r} is repeated")
        values = {name: parse_number(text, f"{path}: {name} of {key!r}") for name, text in row.items()}
        for name in values.keys() & METRICS.keys():
            if (weight := METRICS[name].weight) and values.get(weight, 0) <= 0:
                raise DptsepError(f"{path}: {name} of {key!r} needs a positive {weight}")
        table[key] = Scores(values, dict(re.findall(r"(?:^|; )(\w+): (.*?)(?=; \w+: |$)", reasons)))
    return table


def read_curves(path: Path) -> dict[str, Curve]:
    """An experiment's `metrics.csv`, without the values of a diverged step."""
    curves: dict[str, Curve] = {name: {} for name in CURVES}
    for row in read_csv(path, ["step"], optional=list(CURVES)):
        step = int(parse_number(row.pop("step"), path))
        for name, text in row.items():
            if text not in ("nan", "inf", "-inf"):
                curves[name][step] = parse_number(text, path)
    return curves


def find_final_and_best_step(curves: dict[str, Curve]) -> tuple[int, int] | None:
    """The number of steps trained, and the step of the best validation; None if there was none."""
    if not (validation := curves.get("valid_si_snri")):
        return None
    return max(step for curve in curves.values() for step in curve), max(
        validation, key=validation.__getitem__
    )


def read_system(location: Path) -> System:
    location.stat()
    if not location.is_dir():
        path = location.with_suffix(".csv") if location.suffix == ".json" else location
        if not path.exists():
            raise DptsepError(
                f"{location}: has only means; a paired test needs the file of dptsep score --csv"
            )
        return System(str(location), {"": read_score_table(path)}, {})
    paths = [*location.glob("scores.csv"), *sorted(location.glob("*/scores.csv"))]
    curves = read_curves(location / "metrics.csv") if (location / "metrics.csv").exists() else {}
    if not paths and not curves:
        raise DptsepError(f"{location}: has no scores.csv, */scores.csv or metrics.csv")
    return System(
        str(location), {path.absolute().parent.name: read_score_table(path) for path in paths}, curves
    )
