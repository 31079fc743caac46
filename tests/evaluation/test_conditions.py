import numpy as np
import pytest

from dptsep.evaluation.conditions import compute_level_db, measure_conditions, simulate_conditions


@pytest.fixture(scope="module")
def conditions():
    signals = np.random.default_rng(0).normal(0, 0.1, (3, 16000)).astype(np.float32)
    return simulate_conditions(signals[:2], signals[2, :5000], np.random.default_rng([1, 0]))


def test_conditions_have_their_stated_levels_and_rates(conditions):
    mixture, sources, _ = conditions["noise"]
    assert compute_level_db(mixture - sources.sum(0), sources.sum(0)) == pytest.approx(-10, abs=0.01)
    assert compute_level_db(*conditions["quiet_speaker"].sources) == pytest.approx(10, abs=0.01)
    assert [len(conditions[name].mixture) for name in ("48khz", "8khz", "room")] == [48000, 8000, 16000]


def test_measures_of_a_separator_with_known_leakage(conditions):
    def separate(mixture, sample_rate, speakers):
        """Each source leaks at -20 dB into the other track. The order is reversed, with a silent third."""
        sources = next(item.sources for item in conditions.values() if item.mixture is mixture)
        sources = np.pad(sources, ((0, 2 - len(sources)), (0, 0)))
        return np.pad(sources[::-1] + 0.1 * sources, ((0, 1), (0, 0)))

    values = measure_conditions(separate, conditions, oracle_count=False)
    for name in ("clean", "48khz", "8khz", "room", "quiet_speaker"):
        assert values[name] == pytest.approx(20, abs=0.5)
    assert values["noise"] - values["clean"] == pytest.approx(10 * np.log10(1.2), abs=0.1)
    assert values["single_speaker"] > 100
    assert values["sum_level"] == pytest.approx(20 * np.log10(1.1), abs=1e-3)
    assert values["single_speaker_idle_level"] == pytest.approx(-20, abs=1e-3)
