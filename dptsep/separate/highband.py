"""Distributing the content above the model's band, by the masks just below it."""

import numpy as np

from dptsep.audio.blocks import Queue
from dptsep.diarization.frames import split_frames


class HighBandMasks:
    """The fraction of the mixture's upper half-band that each track has, as a signal of its own."""

    def __init__(self, track_count: int, frame_length: int) -> None:
        self.frame_length = frame_length
        self.queue = Queue(track_count + 1)
        self.previous_masks = np.zeros((track_count, 1))

    def push(self, tracks: np.ndarray, mixture: np.ndarray, is_final: bool) -> np.ndarray:
        """(2 * tracks + 1, n): the tracks, the mixture and the masks, as the channels of one resampler."""
        signals = self.queue.regroup(np.vstack([tracks, mixture]), self.frame_length, is_final)
        high_passed = np.diff(split_frames(signals, self.frame_length).astype(np.float64), 4)
        products = np.einsum("kft,ft->kf", high_passed, high_passed[-1])
        masks = np.concatenate([self.previous_masks, (products[:-1] / (products[-1] + 1e-40)).clip(0, 1)], 1)
        masks /= np.maximum(masks.sum(0), 1)
        self.previous_masks = masks[:, -1:]
        ramp = np.minimum(np.arange(self.frame_length) * 4 / self.frame_length, 1)
        smoothed = (masks[:, :-1, None] + ramp * np.diff(masks)[..., None]).reshape(len(masks), -1)
        return np.concatenate([signals, smoothed[:, : signals.shape[1]]], dtype=np.float32)


def add_high_band(signals: np.ndarray, mixture: np.ndarray) -> np.ndarray:
    """`signals` are those of `HighBandMasks`, resampled to the rate of `mixture`: -> (tracks, time)"""
    tracks, low_band, masks = np.split(signals, [len(signals) // 2, len(signals) // 2 + 1])
    return tracks + masks * (mixture - low_band)
