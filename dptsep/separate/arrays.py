"""Between the caller's arrays or tensors, and our float32 (channels, time)."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from dptsep.audio.samples import to_float
from dptsep.errors import DptsepError

Audio = np.ndarray | Tensor


def unwrap(audio: Audio) -> tuple[np.ndarray, Callable[[np.ndarray], Audio]]:
    """Float samples with one or two axes, and a function that gives a result the kind that `audio` has."""
    wrap: Callable[[np.ndarray], Audio] = np.ascontiguousarray
    if isinstance(audio, Tensor):
        device = audio.device
        wrap = lambda tracks: torch.from_numpy(np.ascontiguousarray(tracks)).to(device)  # noqa: E731
        audio = (audio.float() if audio.is_floating_point() else audio).numpy(force=True)
    samples = np.asarray(audio)
    if samples.ndim not in (1, 2):
        raise DptsepError(
            f"audio must be one recording, (time,) or with an axis of channels, not {samples.shape}"
        )
    if samples.dtype == np.int64:  # No audio is 64-bit PCM: a list, or arithmetic, made it of 16-bit samples.
        samples = samples / 2**15
    with np.errstate(over="ignore"):
        return to_float(samples), wrap


def orient_block(
    samples: np.ndarray, channel_count: int, channels_first: bool | None
) -> tuple[np.ndarray, bool | None]:
    """(channels, time), and whether the channels came first. `channels_first` decides for a square block."""
    if not samples.size or (channel_count == 1 and samples.size == max(samples.shape)):
        return samples.reshape(channel_count, -1), channels_first
    if samples.ndim != 2 or channel_count not in samples.shape:
        raise DptsepError(
            f"a block of shape {samples.shape} does not fit a stream with channels={channel_count}"
        )
    if samples.shape[0] != samples.shape[1]:
        channels_first = samples.shape[0] == channel_count
    return samples if channels_first else samples.T, channels_first


def count_channels(samples: np.ndarray, channels_first: bool | None) -> int:
    if samples.ndim == 1:
        return 1
    if channels_first is None:
        return min(samples.shape) or max(*samples.shape, 1)
    return samples.shape[0 if channels_first else 1]
