"""Matching the speakers of a recording to enrolled ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dptsep.diarization.frames import normalize
from dptsep.models.speaker_embedding import SimilarityThresholds

MIN_SPEECH_SECONDS = 3.0  # that identify a speaker


@dataclass(frozen=True)
class EnrolledSpeaker:
    name: str
    embedding: tuple[float, ...]
    """A unit vector."""
    seconds: float
    """Of speech in the sample."""


def compute_margins(
    vectors: np.ndarray,
    seconds: np.ndarray,
    enrolled: Sequence[EnrolledSpeaker],
    thresholds: SimilarityThresholds,
) -> np.ndarray:
    """(vectors, enrolled): similarity, corrected for short speech, less the threshold of a match."""
    samples = np.array([speaker.embedding for speaker in enrolled]).reshape(-1, vectors.shape[1])
    own, theirs = (
        np.sqrt(1 + thresholds.noise_seconds / np.maximum(durations, thresholds.noise_seconds + 1e-9))
        for durations in (seconds, [speaker.seconds for speaker in enrolled])
    )
    return normalize(vectors) @ samples.T * np.outer(own, theirs) - thresholds.enrolled_speaker


def find_conflicts(margins: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """(rows, rows): whether two clusters match different enrolled speakers, and so must stay apart."""
    nearest, is_matched = margins.argmax(1), (margins.max(1) > 0) & (seconds >= MIN_SPEECH_SECONDS)
    return np.outer(is_matched, is_matched) & (nearest[:, None] != nearest)


def match_exclusively(margins: np.ndarray) -> dict[int, int]:
    """Rows to enrolled speakers, best match first, with each used at most once."""
    matches: dict[int, int] = {}
    for row, column in sorted(np.argwhere(margins > 0).tolist(), key=lambda pair: -margins[*pair]):
        if row not in matches and column not in matches.values():
            matches[row] = column
    return matches
