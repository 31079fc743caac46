"""What diarization knows about one window of source estimates."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class WindowFeatures:
    start_frame: int
    vectors: np.ndarray
    """(estimates, frames, embedding_size). They add up, and the mean norm of those that hold speech is 1."""
    activity: np.ndarray
    """(estimates, frames), from 0 to 1: the estimate has a sound of its own, be it speech or not."""
    speech_probability: np.ndarray
    """(estimates, frames)"""
    peak_power: np.ndarray
    """(estimates, frames): the highest power near each frame."""
    correlation: np.ndarray
    """(estimates, frames): the highest correlation with another estimate."""
    overlap_similarity: np.ndarray
    """(estimates, the previous window's estimates, shared frames): 1 if equal, and 0 if unrelated."""

    @property
    def speech(self) -> np.ndarray:
        """(estimates, frames), from 0 to 1."""
        return self.activity * self.speech_probability

    @property
    def new_speech(self) -> np.ndarray:
        """`speech`, but 0 in the frames that the previous window had, so that no frame counts twice."""
        return self.speech * (np.arange(self.activity.shape[1]) >= self.shared_frame_count)

    @property
    def shared_frame_count(self) -> int:
        """How many of the first frames are also in the previous window."""
        return self.overlap_similarity.shape[2]
