"""Operations on signals in frames of 40 ms, which all stages share."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dptsep.audio.blocks import fit_length
from dptsep.diarization.config import Ramp

FRAME_SECONDS = 0.04
TINY = 1e-40


def get_frame_length(sample_rate: int) -> int:
    return round(FRAME_SECONDS * sample_rate)


def split_frames(signals: np.ndarray, frame_length: int) -> np.ndarray:
    """(..., time) -> (..., frames, frame_length). The last frame is padded with zeros."""
    frame_count = -(-signals.shape[-1] // frame_length)
    return fit_length(signals, frame_count * frame_length).reshape(
        *signals.shape[:-1], frame_count, frame_length
    )


def compute_frame_power(signals: np.ndarray, frame_length: int) -> np.ndarray:
    """(..., time) -> (..., frames), in float64."""
    return np.square(split_frames(signals, frame_length), dtype=np.float64).mean(-1)


def compute_frame_products(first: np.ndarray, second: np.ndarray, frame_length: int) -> np.ndarray:
    """The mean product of each pair of rows: (a, time), (b, time) -> (a, b, frames)"""
    frames = (split_frames(signals, frame_length).astype(np.float64) for signals in (first, second))
    return np.einsum("afn,bfn->abf", *frames) / frame_length


def _get_neighborhoods(values: np.ndarray, size: int) -> np.ndarray:
    padding = [(0, 0)] * (values.ndim - 1) + [(size // 2, size // 2)]
    return sliding_window_view(np.pad(values, padding, "edge"), size, -1)


def compute_moving_mean(values: np.ndarray, size: int) -> np.ndarray:
    """Over an odd number of frames around each one, along the last axis."""
    return _get_neighborhoods(values, size).mean(-1)


def compute_moving_max(values: np.ndarray, size: int) -> np.ndarray:
    """Over an odd number of frames around each one, along the last axis."""
    return _get_neighborhoods(values, size).max(-1)


def find_runs(mask: np.ndarray, max_gap: int = 0) -> list[tuple[int, int]]:
    """(start, stop) of each run of true values. Gaps of at most `max_gap` values do not end a run."""
    indices = np.flatnonzero(mask)
    runs = np.split(indices, np.flatnonzero(np.diff(indices) > max_gap + 1) + 1)
    return [(int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]


def apply_ramp(values: np.ndarray, ramp: Ramp) -> np.ndarray:
    return ((values - ramp[0]) / (ramp[1] - ramp[0])).clip(0, 1)


def compute_ratio_db(power: np.ndarray, reference_power: np.ndarray | float) -> np.ndarray:
    return 10 * np.log10(power / (reference_power + TINY) + 1e-12)


def normalize(vectors: np.ndarray) -> np.ndarray:
    """Unit vectors along the last axis. A zero vector stays zero."""
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-30)
