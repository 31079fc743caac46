"""Packing a speaker's segments into the inputs of Whisper, and mapping its times back."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import soxr

from dptsep.diarization.segments import Segment
from dptsep.separate.result import SeparationResult

SAMPLE_RATE = 16000
MAX_CHUNK_SECONDS = 29.5  # Whisper reads 30 s at a time.
MAX_SEGMENT_SECONDS, SPLIT_SEARCH_SECONDS = 28.0, 10.0
MARGIN_SECONDS = 0.25  # on each side of a segment
INPUT_RMS = 0.07


@dataclass
class Chunk:
    """Segments of one speaker, each with its margins, played one after another."""

    segments: list[Segment] = field(default_factory=list)
    offsets: list[float] = field(default_factory=list)
    """Where each segment's first margin starts in the chunk, in seconds."""
    duration: float = 0.0

    def append(self, segment: Segment) -> None:
        self.segments.append(segment)
        self.offsets.append(self.duration)
        self.duration += get_padded_duration(segment)

    def locate(self, chunk_seconds: float) -> tuple[Segment, float]:
        """The segment at a time in the chunk, and that time in the recording."""
        index = max(bisect_right(self.offsets, chunk_seconds) - 1, 0)
        segment = self.segments[index]
        time = segment.start - MARGIN_SECONDS + chunk_seconds - self.offsets[index]
        return segment, min(max(time, segment.start), segment.end)

    def read(self, result: SeparationResult) -> np.ndarray:
        """(time,) at SAMPLE_RATE, and at one level for every speaker."""
        parts, sample_rate = [], result.sample_rate
        for start, end, speaker in self.segments:
            first, last = (
                round((start - MARGIN_SECONDS) * sample_rate),
                round((end + MARGIN_SECONDS) * sample_rate),
            )
            part = result.buffer.read(max(first, 0), last, [speaker])[0]
            parts.append(np.pad(part, (max(-first, 0), last - max(first, 0) - len(part))))
        samples = soxr.resample(np.concatenate(parts), sample_rate, SAMPLE_RATE)
        return samples * np.float32(INPUT_RMS / (samples.std() + 1e-9))


def get_padded_duration(segment: Segment) -> float:
    return segment.end - segment.start + 2 * MARGIN_SECONDS


def split_long_segment(segment: Segment, result: SeparationResult) -> Iterator[Segment]:
    """Parts of at most MAX_SEGMENT_SECONDS, cut where the track is quietest."""
    start, end, speaker = segment
    frame_length = result.sample_rate // 5
    while end - start > MAX_SEGMENT_SECONDS:
        first = round((start + MAX_SEGMENT_SECONDS - SPLIT_SEARCH_SECONDS) * result.sample_rate)
        samples = result.buffer.read(first, first + round(5 * SPLIT_SEARCH_SECONDS) * frame_length, [speaker])
        quietest = int(samples.reshape(-1, frame_length).var(1).argmin())
        cut = (first + (quietest + 0.5) * frame_length) / result.sample_rate
        yield Segment(start, cut, speaker)
        start = cut
    yield Segment(start, end, speaker)


def pack_chunks(result: SeparationResult) -> list[Chunk]:
    """Whisper's cost is per chunk, so the total follows the amount of speech and not the duration."""
    chunks: dict[int, list[Chunk]] = {}
    for whole in result.segments:
        own = chunks.setdefault(whole.speaker, [Chunk()])
        for segment in split_long_segment(whole, result):
            if own[-1].duration + get_padded_duration(segment) > MAX_CHUNK_SECONDS:
                own.append(Chunk())
            own[-1].append(segment)
    return [chunk for own in chunks.values() for chunk in own]
