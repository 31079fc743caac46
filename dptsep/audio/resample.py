"""Streaming resamplers over (channels, time). None shifts the signal in time."""

import math
from typing import Protocol

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from dptsep.audio.blocks import fit_length


class Resampler(Protocol):
    latency: float
    """The most that it holds back, in seconds."""

    def __call__(self, block: np.ndarray, is_final: bool) -> np.ndarray: ...


class Unchanged:
    latency = 0.0

    def __call__(self, block: np.ndarray, is_final: bool) -> np.ndarray:
        return block


class Soxr:
    def __init__(self, source: int, target: int, channels: int) -> None:
        self.stream = soxr.ResampleStream(source, target, channels)
        self.latency = 2400 / min(source, target)

    def __call__(self, block: np.ndarray, is_final: bool) -> np.ndarray:
        return self.stream.resample_chunk(np.ascontiguousarray(block.T), is_final).T


class ShortFilter:
    """A windowed sinc that looks only 1.5 ms ahead, for live audio."""

    def __init__(self, source: int, target: int, channels: int) -> None:
        common = math.gcd(source, target)
        self.down, self.up = source // common, target // common
        self.reach = math.ceil(0.0015 * source)
        self.latency = (self.reach + 1) / source
        # A row of taps for each position between two input samples on which an output sample can fall.
        distance = np.arange(1 - self.reach, self.reach + 1) - np.arange(self.up)[:, None] / self.up
        cutoff = 0.96 * min(target / source, 1)
        taps = np.sinc(cutoff * distance) * np.i0(6 * np.sqrt(1 - (distance / self.reach) ** 2))
        self.taps = (taps / taps.sum(1, keepdims=True)).astype(np.float32)
        self.kept = np.zeros((channels, self.reach - 1), np.float32)
        self.dropped = self.received = self.sent = 0

    def __call__(self, block: np.ndarray, is_final: bool) -> np.ndarray:
        self.received += block.shape[1]
        self.kept = np.concatenate([self.kept, block], 1)
        if is_final:
            self.kept = fit_length(self.kept, self.kept.shape[1] + self.reach)
        ready = -(-(self.received - (0 if is_final else self.reach)) * self.up // self.down)
        if ready <= self.sent:
            return self.kept[:, :0]
        starts, phases = np.divmod(np.arange(self.sent, ready) * self.down, self.up)
        windows = sliding_window_view(self.kept, 2 * self.reach, 1)[:, starts - self.dropped]
        done = ready * self.down // self.up
        self.kept, self.dropped, self.sent = self.kept[:, done - self.dropped :], done, ready
        return np.einsum("cnk,nk->cn", windows, self.taps[phases])


def create_resampler(source: int, target: int, channels: int, live: bool = False) -> Resampler:
    if source == target:
        return Unchanged()
    return (ShortFilter if live else Soxr)(source, target, channels)
