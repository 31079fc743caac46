"""What the corpora share: the directory of a variant, and the official scripts' signal processing."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dptsep.audio.blocks import fit_length
from dptsep.audio.reader import Recording
from dptsep.errors import DptsepError

Mode = Literal["min", "max"]
Signals = dict[str, np.ndarray]

REACH, RUN = 20, 32  # samples: half the resampling filter, and what one product yields


def get_variant_directory(root: Path, rate: int, mode: Mode) -> Path:
    return root / f"wav{rate // 1000}k" / mode


def first_channel(path: Path, samples: int | None = None) -> np.ndarray:
    """All of it, or the first `samples`. These corpora are all built from 16 kHz recordings."""
    with Recording(path, channel=0) as recording:
        if recording.rate != 16000:
            raise DptsepError(f"{path}: the corpus is at 16000 Hz, but this file is at {recording.rate} Hz")
        return recording.read(0, samples and samples / 16000, or_less=True)[:, 0]


@cache
def _halving_matrix() -> np.ndarray:
    """The filter of `scipy.signal.resample_poly(x, 1, 2)`, once for each of `RUN` samples that come out."""
    taps = np.sinc(np.arange(-REACH, REACH + 1) / 2) * np.kaiser(2 * REACH + 1, 5)
    columns = [np.pad(taps, (2 * index, 2 * (RUN - index) - 1)) for index in range(RUN)]
    return np.stack(columns, 1) / taps.sum()


def resample(signal: np.ndarray, rate: int) -> np.ndarray:
    """From 16 to 8 or 16 kHz, as the official scripts do, but as a matrix product, which is far quicker."""
    if rate == 16000 or not len(signal):
        return signal
    matrix, length = _halving_matrix().astype(signal.dtype), (len(signal) + 1) // 2
    runs = sliding_window_view(np.pad(signal, (REACH, REACH + 2 * RUN)), len(matrix))[:: 2 * RUN]
    return (np.ascontiguousarray(runs) @ matrix).ravel()[:length]


def to_one_length(signals: Sequence[np.ndarray], mode: Mode) -> np.ndarray:
    length = (min if mode == "min" else max)(map(len, signals))
    return np.stack([fit_length(signal, length) for signal in signals])


def numbered(sources: np.ndarray, suffix: str = "") -> Signals:
    return {f"s{index}{suffix}": source for index, source in enumerate(sources, 1)}


def noisy_mixtures(sources: np.ndarray, noise: np.ndarray, suffix: str = "") -> Signals:
    clean = sources.sum(0)
    mixtures = {"mix_clean": clean, "mix_both": clean + noise, "mix_single": sources[0] + noise}
    return {name + suffix: mixture for name, mixture in mixtures.items()}
