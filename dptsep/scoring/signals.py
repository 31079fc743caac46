"""Metrics of tracks against reference sources."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pystoi
import scipy.fft
import scipy.linalg
import torch
from scipy.optimize import linear_sum_assignment

from dptsep.pit import si_snr
from dptsep.scoring.annotations import Segment
from dptsep.scoring.metrics import Scores, UndefinedMetricError
from dptsep.scoring.on_track import compute_on_track_fraction
from dptsep.scoring.segmented_pesq import compute_pesq

SIGNAL_METRICS = ("si_snr", "si_snri", "sdr", "sdri", "pesq", "stoi", "estoi", "on_track")
SDR_TAPS = 512


def compute_si_snr(estimate: np.ndarray, reference: np.ndarray) -> float:
    return si_snr(torch.from_numpy(estimate).double(), torch.from_numpy(reference).double()).item()


def compute_sdr(estimates: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """BSS Eval's SDR, where a 512-tap filter of the reference counts as signal: (n, time), (time,) -> (n,)"""
    fft_length = scipy.fft.next_fast_len(max(len(reference), SDR_TAPS) + SDR_TAPS, real=True)
    spectra = scipy.fft.rfft(np.vstack([reference, estimates]), fft_length)
    autocorrelation, *correlations = scipy.fft.irfft(spectra * spectra[0].conj(), fft_length)[:, :SDR_TAPS]
    explained = np.array([scipy.linalg.solve_toeplitz(autocorrelation, row) @ row for row in correlations])
    fraction = (explained / (np.square(estimates).sum(1) + 1e-300)).clip(1e-8, 1 - 1e-12)
    return 10 * np.log10(fraction / (1 - fraction))


def compute_stoi(estimate: np.ndarray, reference: np.ndarray, sample_rate: int, extended: bool) -> float:
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        try:
            return pystoi.stoi(reference, estimate, sample_rate, extended)
        except (RuntimeWarning, ValueError):  # Left alone, pystoi warns and returns 1e-5.
            raise UndefinedMetricError("too little speech") from None


PERCEPTUAL_METRICS: dict[str, Callable[[np.ndarray, np.ndarray, int], float]] = {
    "pesq": compute_pesq,
    "stoi": partial(compute_stoi, extended=False),
    "estoi": partial(compute_stoi, extended=True),
}


def assign_tracks(tracks: np.ndarray, sources: np.ndarray) -> dict[int, int]:
    """Track indices by source index, for the best total SI-SNR. Both arguments are (n, time)."""
    si_snrs = [[compute_si_snr(track, source) for track in tracks] for source in sources]
    return dict(np.transpose(linear_sum_assignment(si_snrs, maximize=True)).tolist())


def match_tracks(tracks: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Each source's track, or silence if there are too few: (sources, time)"""
    matched = np.zeros_like(sources)
    for source_index, track_index in assign_tracks(tracks, sources).items():
        matched[source_index] = tracks[track_index]
    return matched


def compute_si_snri(estimates: np.ndarray, sources: np.ndarray, mixture: np.ndarray) -> np.ndarray:
    """For matched estimates: (sources, time) twice, (time,) -> (sources,)"""
    pairs = zip(estimates, sources)
    return np.array([compute_si_snr(*pair) - compute_si_snr(mixture, pair[1]) for pair in pairs])


def score_signals(
    tracks: np.ndarray,
    sources: np.ndarray,
    mixture: np.ndarray,
    sample_rate: int,
    turns: Sequence[Segment] = (),
) -> Scores:
    """Means over the sources that are not silent: (tracks, time), (sources, time), (time,)"""
    sources, mixture = sources[sources.any(1)].astype(np.float64), mixture.astype(np.float64)
    if not len(sources):
        return Scores(unscored=dict.fromkeys(SIGNAL_METRICS, "the references are silent"))
    estimates = match_tracks(tracks, sources)
    pairs = list(zip(estimates, sources))
    sdr, mixture_sdr = np.mean(
        [compute_sdr(np.stack([track, mixture]), source) for track, source in pairs], 0
    )
    scores = Scores(
        {
            "si_snr": float(np.mean([compute_si_snr(*pair) for pair in pairs])),
            "si_snri": float(compute_si_snri(estimates, sources, mixture).mean()),
            "sdr": float(sdr),
            "sdri": float(sdr - mixture_sdr),
        }
    )
    for name, compute_metric in PERCEPTUAL_METRICS.items():
        with scores.catch_undefined(name):
            scores.values[name] = float(np.mean([compute_metric(*pair, sample_rate) for pair in pairs]))
    with scores.catch_undefined("on_track"):
        scores.values["on_track"] = compute_on_track_fraction(tracks, sources, sample_rate, turns)
    return scores
