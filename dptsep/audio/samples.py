"""What counts as audio: rates, channels and sample values."""

import numpy as np

from dptsep.errors import DptsepError

MIN_RATE, MAX_RATE = 4000, 768_000
MAX_CHANNELS = 64
MAX_SAMPLE = 1e12


def check_layout(rate: float, channels: int, name: str) -> None:
    if not MIN_RATE <= rate <= MAX_RATE or rate != int(rate):
        raise DptsepError(
            f"{name}: the sample rate is {rate} Hz; it must be a whole number from {MIN_RATE} to {MAX_RATE}"
        )
    if not 1 <= channels <= MAX_CHANNELS:
        raise DptsepError(f"{name}: has {channels} channels; the limit is {MAX_CHANNELS}")


def check_values(block: np.ndarray, position: int, rate: int, name: str) -> None:
    """`block` is (time, channels), and starts at sample `position`."""
    if block.size and not -MAX_SAMPLE < block.min() <= block.max() < MAX_SAMPLE:
        index, channel = np.argwhere(~(np.abs(block) < MAX_SAMPLE))[0]
        value, index = block[index, channel], position + index
        what = "NaN" if np.isnan(value) else "infinite" if np.isinf(value) else f"out of range ({value:.3g})"
        raise DptsepError(f"{name}: sample {index} (at {index / rate:.3f} s) is {what}")


def to_float(samples: np.ndarray) -> np.ndarray:
    """Floats as they are, and integer PCM with its full scale at 1."""
    if samples.dtype.kind == "f":
        return samples.astype(np.float32, copy=False)
    if samples.dtype.kind not in "iu":
        raise DptsepError(f"audio must be float or integer PCM, not {samples.dtype}")
    scaled = samples.astype(np.float32) / np.float32(2.0 ** (8 * samples.itemsize - 1))
    return scaled - 1 if samples.dtype.kind == "u" else scaled
