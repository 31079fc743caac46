import mir_eval
import numpy as np
import pesq
import pystoi
import pytest
from asteroid.losses import singlesrc_neg_sisdr
from torch import from_numpy

from dptsep.scoring.annotations import Segment
from dptsep.scoring.on_track import compute_on_track_fraction
from dptsep.scoring.segmented_pesq import compute_pesq
from dptsep.scoring.signals import SIGNAL_METRICS, score_signals
from tests.helpers import voices
from tests.scoring.fixtures import SAMPLE_RATE, degrade


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("sample_rate", "mode"), [(8000, "nb"), (16000, "wb")])
def test_scores_agree_with_reference_libraries(sample_rate, mode):
    sources = voices(2, sample_rate).astype(float)
    tracks, mixtures = degrade(sources), np.stack([sources.sum(0)] * 2)
    si_snr, mixture_si_snr = (
        -singlesrc_neg_sisdr(from_numpy(x), from_numpy(sources)).mean().item() for x in (tracks, mixtures)
    )
    sdr, mixture_sdr = (
        mir_eval.separation.bss_eval_sources(sources, x, False)[0].mean() for x in (tracks, mixtures)
    )
    pairs = list(zip(sources, tracks))
    expected = [
        *(si_snr, si_snr - mixture_si_snr, sdr, sdr - mixture_sdr),
        np.mean([pesq.pesq(sample_rate, *pair, mode) for pair in pairs]),
        *(np.mean([pystoi.stoi(*pair, sample_rate, mode) for pair in pairs]) for mode in (False, True)),
        1.0,
    ]
    silent_track = np.zeros_like(tracks[:1])
    scores = score_signals(np.vstack([silent_track, tracks[::-1]]), sources, mixtures[0], sample_rate)
    assert scores.values == pytest.approx(dict(zip(SIGNAL_METRICS, expected)), abs=0.002)


@pytest.mark.parametrize(("seconds", "gain", "reason"), [(0.1, 1, "too short"), (1, 0, "a track is silent")])
def test_undefined_pesq_has_a_reason(seconds, gain, reason):
    sources = voices(seconds, SAMPLE_RATE)
    scores = score_signals(gain * degrade(sources), sources, sources.sum(0), SAMPLE_RATE)
    assert scores.unscored["pesq"] == reason
    assert "sdr" in scores.values and np.isfinite(list(scores.values.values())).all()


def test_pesq_survives_more_than_50_bursts():
    """The reference code segfaults on this signal as a whole."""
    time = np.arange(33 * SAMPLE_RATE) / SAMPLE_RATE
    bursts = np.random.default_rng(0).normal(0, 0.1, len(time)) * (time % 0.46 < 0.23)
    assert compute_pesq(bursts, bursts, SAMPLE_RATE) > 4.4


def test_pesq_segments_are_weighted_by_speech(monkeypatch):
    monkeypatch.setattr("dptsep.scoring.segmented_pesq.MAX_SEGMENT_SECONDS", 2)
    speech = voices(3, SAMPLE_RATE)[0]
    reference = np.pad(speech, (0, 3 * SAMPLE_RATE)) + np.random.default_rng(0).normal(
        0, 1e-5, 6 * SAMPLE_RATE
    )
    estimate = reference * (np.arange(len(reference)) < 2 * SAMPLE_RATE)
    first_pesq = pesq.pesq(SAMPLE_RATE, reference[: 2 * SAMPLE_RATE], estimate[: 2 * SAMPLE_RATE], "nb")
    assert compute_pesq(estimate, reference, SAMPLE_RATE) == pytest.approx((2 * first_pesq + 1.0) / 3)


def test_on_track_fraction_counts_blocks_of_speech():
    blocks = np.random.default_rng(0).normal(size=(2, 10, SAMPLE_RATE // 2))
    blocks[0, 6:] *= 1e-3
    blocks[1, :6] *= 1e-3
    swapped = blocks.copy()
    swapped[:, :2] = blocks[::-1, :2]
    sources, tracks = blocks.reshape(2, -1), swapped.reshape(2, -1)
    assert compute_on_track_fraction(tracks, sources, SAMPLE_RATE) == 8 / 10
    assert compute_on_track_fraction(sources.sum(0)[None], sources, SAMPLE_RATE) == 6 / 10
    assert compute_on_track_fraction(0 * tracks, sources, SAMPLE_RATE) == 0
    turns = [Segment(0.4, 4, "z"), Segment(3, 5, "a")]  # The labels sort against the channel order.
    assert compute_on_track_fraction(tracks, sources, SAMPLE_RATE, turns) == 8 / 9
