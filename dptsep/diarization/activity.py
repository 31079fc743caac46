"""Where a source estimate is active, from its power."""

from dataclasses import replace

import numpy as np

from dptsep.diarization.config import ActivityConfig
from dptsep.diarization.features import WindowFeatures
from dptsep.diarization.frames import (
    apply_ramp,
    compute_moving_max,
    compute_moving_mean,
    compute_ratio_db,
    find_runs,
)


def compute_peak_power(power: np.ndarray, config: ActivityConfig) -> np.ndarray:
    return compute_moving_max(compute_moving_mean(power, config.smoothing_frames), config.peak_frames)


def detect_activity(power: np.ndarray, config: ActivityConfig) -> np.ndarray:
    """(estimates, frames) -> the same, from 0 to 1. Every threshold is local, so a quiet speaker passes."""
    smoothed = compute_moving_mean(power, config.smoothing_frames)
    total = smoothed.sum(0)
    # In speech without pauses the minimum is not noise, which shows in its being close to the maximum.
    noise_power = min(total.min(), total.max() * 10 ** (config.max_noise_db / 10))
    return (
        apply_ramp(compute_ratio_db(total.max(), power.sum(0).min()), config.above_noise_db)
        * apply_ramp(compute_ratio_db(smoothed, total), config.share_db)
        * apply_ramp(compute_ratio_db(total, noise_power), config.above_noise_db)
        * apply_ramp(compute_ratio_db(power, compute_peak_power(power, config)), config.below_peak_db)
    )


def detect_speech(probability: np.ndarray, activity: np.ndarray, config: ActivityConfig) -> np.ndarray:
    """(estimates, frames), from 0 to 1, from the embedding model's speech `probability` of each frame.

    The context up to the next pause decides, since music has frames that seem to be speech, and distant
    speech has frames that do not. The frames nearby keep a segment from spreading into music beside it.
    """
    speech = np.zeros_like(activity)
    for index, weights in enumerate(activity):
        for start, stop in find_runs(weights > 0.25, config.smoothing_frames):
            run = probability[index, start:stop], weights[start:stop]
            speech[index, start:stop] = np.minimum(
                apply_ramp(_average(*run, config.context_frames), config.context_probability),
                apply_ramp(_average(*run, config.smoothing_frames), config.local_probability),
            )
    return speech


def _average(values: np.ndarray, weights: np.ndarray, frame_count: int) -> np.ndarray:
    """A weighted moving mean, in which frames beyond the ends have no weight."""
    sums = compute_moving_mean(np.pad([weights * values, weights], ((0, 0), (1, 1))), frame_count)[:, 1:-1]
    return sums[0] / (sums[1] + 1e-9)


class SpeechLevel:
    """The power of the loud speech so far, as a histogram, so that a short impulse does not set it."""

    EDGES_DB = np.arange(-400, 300)
    QUANTILE = 0.8

    def __init__(self, config: ActivityConfig) -> None:
        self.config = config
        self.frame_counts = np.zeros(len(self.EDGES_DB) - 1)

    def update(self, features: WindowFeatures) -> None:
        levels_db = 10 * np.log10(features.peak_power + 1e-40)
        self.frame_counts += np.histogram(levels_db, self.EDGES_DB, weights=features.speech)[0]

    def suppress_crosstalk(self, features: WindowFeatures) -> WindowFeatures:
        """`features` without the activity that is too far below the speech to be a participant."""
        cumulative = self.frame_counts.cumsum()
        level_db = self.EDGES_DB[np.searchsorted(cumulative, self.QUANTILE * cumulative[-1])]
        relative_db = compute_ratio_db(features.peak_power, 10 ** (level_db / 10))
        return replace(
            features, activity=features.activity * apply_ramp(relative_db, self.config.below_speech_db)
        )
