"""From each speaker's active frames to segments of speech."""

from typing import NamedTuple

import numpy as np

from dptsep.audio.blocks import Queue
from dptsep.diarization.config import ActivityConfig
from dptsep.diarization.frames import TINY, compute_frame_power, get_frame_length


class Segment(NamedTuple):
    start: float
    end: float
    """In seconds."""
    speaker: int
    """The index of the track, from 0."""


class SegmentBuilder:
    """Joins active frames across short pauses, as they arrive."""

    def __init__(self, frame_seconds: float, config: ActivityConfig) -> None:
        self.frame_seconds, self.config = frame_seconds, config
        self.frame_count = 0
        self.closed: list[Segment] = []
        self.open: dict[int, tuple[Segment, float]] = {}
        """By speaker: the latest segment, and the seconds of speech in it."""

    def push(self, is_active: np.ndarray) -> None:
        """The next frames: (speakers, frames)"""
        for speaker, frame in np.argwhere(is_active).tolist():
            start = (self.frame_count + frame) * self.frame_seconds
            segment, speech_seconds = self.open.get(speaker, (Segment(start, start, speaker), 0.0))
            if start - segment.end > self.config.max_pause_seconds:
                self.closed += self._drop_short([(segment, speech_seconds)])
                segment, speech_seconds = Segment(start, start, speaker), 0.0
            extended = Segment(segment.start, start + self.frame_seconds, speaker)
            self.open[speaker] = extended, speech_seconds + self.frame_seconds
        self.frame_count += is_active.shape[1]

    def get_segments(self) -> list[Segment]:
        """In time order. The last segment of each speaker may still grow."""
        return sorted(self.closed + self._drop_short(list(self.open.values())))

    def _drop_short(self, candidates: list[tuple[Segment, float]]) -> list[Segment]:
        return [segment for segment, seconds in candidates if seconds > self.config.min_speech_seconds - 1e-6]


class PowerSegmenter:
    """Segments from the power of finished tracks alone: causal, and without a speaker embedding."""

    BELOW_MIXTURE_DB = 6  # A track further below the mixture is leakage.
    BELOW_PEAK_DB = 35  # A track further below the recent peak is a breath or reverberation.
    PEAK_DECAY_DB_PER_SECOND = 0.2

    def __init__(self, track_count: int, sample_rate: int, config: ActivityConfig = ActivityConfig()) -> None:
        self.frame_length = get_frame_length(sample_rate)
        self.builder = SegmentBuilder(self.frame_length / sample_rate, config)
        self.tracks, self.mixture = Queue(track_count), Queue()
        self.peak_db = -np.inf

    def push(self, tracks: np.ndarray, mixture: np.ndarray) -> None:
        """(tracks, time), (time,)"""
        tracks = self.tracks.regroup(tracks, self.frame_length, is_final=False)
        mixture = self.mixture.regroup(mixture, self.frame_length, is_final=False)
        if not mixture.size:
            return
        mixture_power = compute_frame_power(mixture, self.frame_length)
        tracks_db = 10 * np.log10(compute_frame_power(tracks, self.frame_length) + TINY)
        decay_db = self.PEAK_DECAY_DB_PER_SECOND * self.builder.frame_seconds * np.arange(len(mixture_power))
        peaks_db = np.maximum.accumulate(np.maximum(tracks_db.max(0) + decay_db, self.peak_db)) - decay_db
        self.peak_db = peaks_db[-1] - self.PEAK_DECAY_DB_PER_SECOND * self.builder.frame_seconds
        threshold_db = np.maximum(
            10 * np.log10(mixture_power + TINY) - self.BELOW_MIXTURE_DB, peaks_db - self.BELOW_PEAK_DB
        )
        self.builder.push((tracks_db > threshold_db) & (mixture_power > 0))

    def get_segments(self) -> list[Segment]:
        return self.builder.get_segments()
