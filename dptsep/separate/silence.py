"""Detecting the pauses of a window, which bypass the network."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dptsep.audio.blocks import fit_length
from dptsep.diarization.frames import TINY, compute_frame_power, compute_moving_max, split_frames

NEARBY_FRAMES = 9  # over which an estimate's loudness beside a pause is measured


@dataclass(frozen=True)
class SilenceConfig:
    """Levels are relative to the loudest of `peak_frames` around each frame."""

    peak_frames: int = 151
    silent_db: float = -40
    """A quieter frame is a pause."""
    quiet_db: float = -30
    above_floor_db: float = 15
    """So is a frame below `quiet_db` that is no further above the window's noise floor than this."""
    margin_frames: int = 1
    """Kept on each side of a sound."""
    frame_multiple: int = 5
    """Few distinct lengths need few cached kernels, and make larger batches."""


def find_sound_frames(
    mixture: np.ndarray, frame_length: int, config: SilenceConfig = SilenceConfig()
) -> np.ndarray:
    """The sorted indices of the frames that are not pauses. There is at least one."""
    level_db = 10 * np.log10(compute_frame_power(mixture, frame_length) + TINY)
    peak_db = compute_moving_max(level_db, config.peak_frames)
    threshold_db = np.clip(
        np.percentile(level_db, 10) + config.above_floor_db,
        peak_db + config.silent_db,
        peak_db + config.quiet_db,
    )
    excess_db = compute_moving_max(level_db - threshold_db, 2 * config.margin_frames + 1)
    count = int((excess_db >= 0).sum())
    return np.sort(np.argsort(-excess_db, kind="stable")[: count + -count % config.frame_multiple])


def separate_without_pauses(
    separate: Callable[[np.ndarray], np.ndarray],
    frame_length: int,
    mixture: np.ndarray,
) -> np.ndarray:
    """(time,) -> (estimates, time). A pause is kept, in the estimate that is loudest near it."""
    frames, indices = split_frames(mixture, frame_length), find_sound_frames(mixture, frame_length)
    if len(indices) == len(frames):
        return separate(mixture)
    separated = split_frames(separate(frames[indices].ravel()), frame_length)
    nearby_power = compute_moving_max(np.square(separated).mean(2), NEARBY_FRAMES)
    nearest = np.abs(np.arange(len(frames))[:, None] - indices).argmin(1)
    estimates = np.zeros((len(separated), *frames.shape), np.float32)
    estimates[nearby_power.argmax(0)[nearest], np.arange(len(frames))] = frames
    estimates[:, indices] = separated
    return fit_length(estimates.reshape(len(estimates), -1), len(mixture))
