"""Paired comparisons of systems with a baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import wilcoxon

from dptsep.errors import DptsepError
from dptsep.scoring.metrics import METRICS, ScoreTable
from dptsep.scoring.statistics import estimate_mean
from dptsep.scoring.systems import System, find_final_and_best_step
from dptsep.scoring.tables import Cells, align_columns, format_interval

RANKING_PRIORITY = ("si_snri", "der", "cpwer", *METRICS)
CASE_COUNT = 5  # of the recordings that differ most


@dataclass(frozen=True)
class PairedTest:
    """One metric, over the recordings for which both systems have it."""

    count: int
    baseline: float
    system: float
    difference: float
    """`system - baseline`, with its 95% bootstrap interval from `low` to `high`."""
    low: float
    high: float
    p_value: float
    """Of the two-sided Wilcoxon signed-rank test."""


@dataclass(frozen=True)
class Comparison:
    baseline: str
    system: str
    test_set: str
    tests: dict[str, PairedTest]
    unpaired_count: int
    """Recordings that only one of the two has."""
    ranking_metric: str
    largest_differences: dict[str, tuple[float, float]]
    """By recording: the baseline's and the system's value of `ranking_metric`."""

    @property
    def title(self) -> str:
        return f"{self.system} against {self.baseline}" + (f", on {self.test_set}" if self.test_set else "")


def _pair_values(baseline: ScoreTable, system: ScoreTable, name: str) -> dict[str, tuple[float, float]]:
    return {
        key: (row.values[name], system[key].values[name])
        for key, row in baseline.items()
        if name in row.values and key in system and name in system[key].values
    }


def run_paired_test(pairs: Sequence[tuple[float, float]], weights: Sequence[float]) -> PairedTest:
    """`pairs` are (baseline, system). `weights` apply to the means, and not to the signed-rank test."""
    baseline, system = np.transpose(pairs)
    differences = system - baseline
    return PairedTest(
        len(pairs),
        float(np.average(baseline, weights=weights)),
        float(np.average(system, weights=weights)),
        *estimate_mean(differences, weights),
        p_value=float(wilcoxon(differences).pvalue) if differences.any() else 1.0,
    )


def _compare_tables(baseline: System, system: System, baseline_set: str, system_set: str) -> Comparison:
    first, second = baseline.tables[baseline_set], system.tables[system_set]
    pairs = {name: values for name in METRICS if (values := _pair_values(first, second, name))}
    if not pairs:
        raise DptsepError(f"{baseline.name} and {system.name} have no scored recording in common")
    tests = {}
    for name, values in pairs.items():
        weights = [first[key].get_weight(name) for key in values]
        if not np.allclose(weights, [second[key].get_weight(name) for key in values], rtol=1e-3):
            raise DptsepError(
                f"{baseline.name} and {system.name} differ in {METRICS[name].weight}; "
                "score both against the same references"
            )
        tests[name] = run_paired_test(list(values.values()), weights)
    ranking_metric = next(name for name in RANKING_PRIORITY if name in pairs)
    ranked = sorted(pairs[ranking_metric].items(), key=lambda item: -abs(item[1][1] - item[1][0]))
    return Comparison(
        baseline=baseline.name,
        system=system.name,
        test_set=baseline_set if baseline_set == system_set else "",
        tests=tests,
        unpaired_count=len(first.keys() ^ second.keys()),
        ranking_metric=ranking_metric,
        largest_differences=dict(ranked[:CASE_COUNT]),
    )


def compare_systems(systems: Sequence[System]) -> Iterator[Comparison]:
    """Each later system against the first, on each test set of the same name, or on their only ones."""
    baseline, *others = systems
    for system in others:
        set_pairs = [(name, name) for name in baseline.tables if name in system.tables]
        if len(baseline.tables) == len(system.tables) == 1:
            set_pairs = list(zip(baseline.tables, system.tables))
        if not set_pairs and not (baseline.curves and system.curves):
            raise DptsepError(f"{baseline.name} and {system.name} have no test set in common")
        for set_pair in set_pairs:
            yield _compare_tables(baseline, system, *set_pair)


def tabulate_tests(comparison: Comparison) -> Cells:
    rows = [["metric", "pairs", "baseline", "system", "difference (95%)", "Wilcoxon p", "better"]]
    for name, test in comparison.tests.items():
        metric = METRICS[name]
        is_significant = test.p_value < 0.05 and test.low * test.high > 0
        winner = "baseline" if (test.difference > 0) == metric.is_error else "system"
        rows.append(
            [
                metric.title,
                str(test.count),
                *map(metric.format_value, (test.baseline, test.system)),
                format_interval(name, test.difference, test.low, test.high),
                f"{test.p_value:.2g}",
                winner if is_significant else "-",
            ]
        )
    return rows


def tabulate_largest_differences(comparison: Comparison) -> Cells:
    metric = METRICS[comparison.ranking_metric]
    rows = [
        [key, *map(metric.format_value, (baseline, system, system - baseline))]
        for key, (baseline, system) in comparison.largest_differences.items()
    ]
    return [[f"largest differences in {metric.title}", "baseline", "system", "difference"], *rows]


def tabulate_training(systems: Sequence[System]) -> Cells:
    """Empty if no system has been validated."""
    rows = []
    for system in systems:
        if steps := find_final_and_best_step(system.curves):
            best_value = system.curves["valid_si_snri"][steps[1]]
            rows.append([system.name, *(f"{step:,}" for step in steps), f"{best_value:.2f}"])
    return [["experiment", "steps trained", "best step", "validation SI-SNRi"], *rows] if rows else []


def format_comparisons(systems: Sequence[System], comparisons: Sequence[Comparison]) -> str:
    paragraphs = []
    for comparison in comparisons:
        tables = (tabulate_tests(comparison), tabulate_largest_differences(comparison))
        paragraphs += [comparison.title, *map(align_columns, tables)]
    if training := tabulate_training(systems):
        paragraphs.append(align_columns(training))
    return "\n\n".join(paragraphs)
