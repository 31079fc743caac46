"""The metrics by name, and the scores of one recording."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple


class Metric(NamedTuple):
    title: str
    format_spec: str
    is_error: bool = False
    """Lower values are better."""
    weight: str | None = None
    """The name of the denominator by which recordings are pooled. Without one, they count equally."""

    def format_value(self, value: float | None) -> str:
        return "-" if value is None else format(value, self.format_spec)


METRICS = {
    "si_snr": Metric("SI-SNR", ".2f"),
    "si_snri": Metric("SI-SNRi", ".2f"),
    "sdr": Metric("SDR", ".2f"),
    "sdri": Metric("SDRi", ".2f"),
    "pesq": Metric("PESQ", ".2f"),
    "stoi": Metric("STOI", ".3f"),
    "estoi": Metric("ESTOI", ".3f"),
    "on_track": Metric("On track", ".1%"),
    "der": Metric("DER", ".1%", is_error=True, weight="speech_seconds"),
    "miss": Metric("Miss", ".1%", is_error=True, weight="speech_seconds"),
    "false_alarm": Metric("False alarm", ".1%", is_error=True, weight="speech_seconds"),
    "confusion": Metric("Confusion", ".1%", is_error=True, weight="speech_seconds"),
    "cpwer": Metric("cpWER", ".1%", is_error=True, weight="word_count"),
    "speaker_count_error": Metric("Count error", ".2f", is_error=True),
}
WEIGHTS = tuple(dict.fromkeys(metric.weight for metric in METRICS.values() if metric.weight))


class UndefinedMetricError(Exception):
    """A metric is not defined for its input. The message gives the reason."""


@dataclass
class Scores:
    values: dict[str, float] = field(default_factory=dict)
    """By the names in `METRICS` and `WEIGHTS`."""
    unscored: dict[str, str] = field(default_factory=dict)
    """For each metric that applies but has no value, the reason."""

    def get_weight(self, name: str) -> float:
        weight = METRICS[name].weight
        return self.values[weight] if weight else 1.0

    @contextmanager
    def catch_undefined(self, *names: str) -> Iterator[None]:
        """Record an `UndefinedMetricError` of the block as the reason why `names` are unscored."""
        try:
            yield
        except UndefinedMetricError as error:
            self.unscored |= dict.fromkeys(names, str(error))


ScoreTable = dict[str, Scores]
"""By recording id."""


def list_metrics(table: ScoreTable) -> list[str]:
    """The metrics that apply to at least one recording."""
    rows = table.values()
    return [name for name in METRICS if any(name in row.values or name in row.unscored for row in rows)]
