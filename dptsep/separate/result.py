"""What separating a whole recording gives."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dptsep.audio.buffer import SampleBuffer
from dptsep.diarization.offline import Diarization
from dptsep.diarization.segments import Segment


class Separation(NamedTuple):
    """The part of a result that comes from one selection of channels."""

    diarization: Diarization
    blocks: Iterator[np.ndarray]
    """(rows, time): the tracks, then the residual if it was requested. Iterating runs the second pass."""
    warnings: list[str]


@dataclass(eq=False)
class SeparationResult:
    """`tracks`, `speaker_labels`, `embeddings` and `confidences` have one row for each track."""

    sample_rate: int
    speaker_labels: list[str]
    """`s1`, `s2`, ... by first speech, or enrolled names; then `residual` if it was requested."""
    segments: list[Segment] = field(repr=False)
    """Who spoke when, in time order."""
    embeddings: np.ndarray = field(repr=False)
    """(tracks, embedding_size): unit vectors, or zero for a track without speech."""
    confidences: list[float]
    """From 0 to 1: how distinct each speaker's voice is from the others. 0 for a track without speech."""
    warnings: list[str]
    buffer: SampleBuffer = field(repr=False)
    """The tracks in temporary files, from which a long recording can be read in blocks."""

    @cached_property
    def tracks(self) -> np.ndarray:
        """float32 (tracks, time), at the input's rate, length and level. The first access loads them."""
        return self.buffer.read()

    @property
    def duration(self) -> float:
        """In seconds."""
        return self.buffer.length / self.sample_rate

    @property
    def speech_seconds(self) -> np.ndarray:
        """(tracks,)"""
        seconds = np.zeros(len(self.speaker_labels))
        for start, end, speaker in self.segments:
            seconds[speaker] += end - start
        return seconds

    @property
    def speaker_count(self) -> int:
        """The number of tracks that have speech."""
        return len({segment.speaker for segment in self.segments})
