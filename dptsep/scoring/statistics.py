"""Means over recordings, with bootstrap intervals."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dptsep.scoring.metrics import METRICS, ScoreTable

RESAMPLE_COUNT = 2000

Summary = dict[str, float | None]


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float
    """The bounds of the mean's 95% interval."""


def estimate_mean(values: ArrayLike, weights: ArrayLike = 1.0) -> Estimate:
    """The weighted mean, and its percentile bootstrap interval from a fixed seed."""
    values, weights = np.broadcast_arrays(values, weights)
    rng = np.random.default_rng(0)
    resamples = (rng.integers(len(values), size=len(values)) for _ in range(RESAMPLE_COUNT))
    means = [values[indices] @ weights[indices] / weights[indices].sum() for indices in resamples]
    return Estimate(float(np.average(values, weights=weights)), *np.percentile(means, [2.5, 97.5]).tolist())


def summarize_scores(table: ScoreTable) -> Summary:
    """Flat: `utterances`, and each metric's mean, `_low`, `_high` and number of `_unscored` recordings."""
    summary: Summary = dict.fromkeys(METRICS) | {"utterances": len(table)}
    for name in METRICS:
        pairs = [(row.values[name], row.get_weight(name)) for row in table.values() if name in row.values]
        estimate = estimate_mean(*np.transpose(pairs)) if pairs else (None, None, None)
        summary |= zip((name, f"{name}_low", f"{name}_high"), estimate)
        summary[f"{name}_unscored"] = sum(name in row.unscored for row in table.values())
    return summary
