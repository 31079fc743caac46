"""FFmpeg's decoder: every audio stream of a file, as channels on the container's timeline."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import chain, groupby
from typing import Any, BinaryIO

import av
import numpy as np

from dptsep.audio.containers import Verdict
from dptsep.audio.decoders import BLOCK_LENGTH, ChannelLayout, DamagedStartError, DecodeError
from dptsep.audio.ffmpeg_frames import ByteRange, decode_frames, get_format, open_container
from dptsep.audio.samples import MAX_CHANNELS

MAX_GUESSED_PROBE_SCORE = 25  # FFmpeg's own threshold between guessing a format and recognizing it

# In other formats, timestamps are derived from the sample count or, as in ASF, too coarse to show a gap.
TIMESTAMPED_FORMATS = ("matroska", "mov", "mpegts", "mpeg", "flv", "avi", "nut", "ogg")
START_TOLERANCE_SECONDS = 0.01  # a later start than this is padded with silence
GAP_TOLERANCE_SECONDS = 0.03  # above the jitter of timestamps
VORBIS_GAP_TOLERANCE_SECONDS = 0.15  # Its timestamps can be off by half a block.
MAX_OVERLAP_SECONDS = 1.0  # A larger step backward is a reset of the clock.
MAX_BROADCAST_GAP_SECONDS = 600.0  # In formats that allow discontinuities, so is a larger step forward.
MAX_GAP_SECONDS = 12 * 3600.0  # In other formats, a larger one is damage.

SEEK_POINT_INTERVAL_SECONDS = 1.0
PREROLL_SECONDS = 1.0  # decoded and discarded after a seek, so that the codec's state converges


def _get_layout(layout: av.AudioLayout) -> ChannelLayout:
    return tuple("" if channel.name == "NONE" else channel.name for channel in layout.channels)


def probe_layout(file: BinaryIO) -> ChannelLayout:
    """The layout of the first audio stream, or () if FFmpeg cannot read it."""
    try:
        with closing(open_container(ByteRange(file))) as container:
            codecs = [stream.codec_context for stream in container.streams.audio if stream.codec_context]
            return _get_layout(codecs[0].layout) if codecs else ()
    except DecodeError:
        return ()


@dataclass
class Timeline:
    """Where the next frame belongs. Silence fills gaps in the timestamps; no sample is ever dropped."""

    origin: float | None
    """The timestamp of the first sample, in seconds; None until a frame sets it."""
    elapsed: float = 0.0

    def advance(self, frame: av.AudioFrame, container: Any, gap_tolerance: float) -> float:
        """Append `frame`, and return the seconds of silence that precede it."""
        gap = 0.0
        if frame.time is not None and get_format(container) in TIMESTAMPED_FORMATS:
            gap = 0.0 if self.origin is None else frame.time - self.origin - self.elapsed
            allows_resets = container.format.flags & av.format.Flags.ts_discont.value
            is_reset = gap < -MAX_OVERLAP_SECONDS or (allows_resets and gap > MAX_BROADCAST_GAP_SECONDS)
            is_corrupt = container.duration and gap > container.duration / av.time_base
            if self.origin is None or is_reset or is_corrupt:
                self.origin, gap = frame.time - self.elapsed, 0.0
            if gap > MAX_GAP_SECONDS:
                raise DecodeError
            if gap <= (gap_tolerance if self.elapsed else START_TOLERANCE_SECONDS):
                gap = 0.0
        self.elapsed += gap + frame.samples / frame.sample_rate
        return gap


@dataclass(frozen=True)
class SeekPoint:
    """A frame that was decoded before. Timestamps alone are too coarse to seek to an exact sample."""

    position: int
    pts: int
    timeline: Timeline


class StreamDecoder:
    """One audio stream. It demuxes the file by itself, so memory does not depend on the interleaving."""

    container: Any = None
    frames: Iterator[av.AudioFrame]

    def __init__(self, file: BinaryIO, verdict: Verdict, index: int, warnings: list[str]) -> None:
        self.verdict, self.index, self.warnings = verdict, index, warnings
        offsets = verdict.link_offsets
        self.links = [ByteRange(file, start, end) for start, end in zip((0, *offsets), (*offsets, None))]
        self.seek_points: list[SeekPoint] = []
        self._rewind()
        try:  # Headers can be wrong about the rate and the layout, as with HE-AAC; the first frame is not.
            first_frame = next(self.frames, None)
        except DecodeError:
            is_recognized = self.container.probe_score > MAX_GUESSED_PROBE_SCORE
            self.close()
            raise (DamagedStartError if is_recognized else DecodeError) from None
        self.frames = chain([first_frame] if first_frame else [], self.frames)
        described: Any = first_frame or self.stream.codec_context
        self.sample_rate, self.layout = described.sample_rate, described.layout

    def _open_link(self, link: ByteRange) -> None:
        self.close()
        self.container = open_container(link, self.verdict.open_ended)
        streams = self.container.streams.audio
        if self.index >= len(streams) or streams[self.index].codec_context is None:
            raise DecodeError
        self.stream = streams[self.index]
        # A lone stream starts at its first sample. Beside others, it starts where the container says.
        is_aligned = len(self.container.streams) > 1 and self.container.start_time is not None
        origin = max(self.container.start_time, 0) / av.time_base if is_aligned else None
        self.timeline = Timeline(origin)

    def _rewind(self) -> None:
        self._open_link(self.links[0])
        self.frames = self._decode_links()
        self.position, self.is_seekable, self.is_at_start = 0, len(self.links) == 1, True

    def _decode_links(self) -> Iterator[av.AudioFrame]:
        for link in self.links:
            if link.start:
                self._open_link(link)
            broken_at = None if self.verdict.broken_at is None else self.verdict.broken_at - link.start
            yield from decode_frames(self.container, self.stream, broken_at, self.warnings)

    def seek(self, position: int) -> int:
        index = bisect_right(self.seek_points, position, key=lambda point: point.position)
        if index and self._seek_to(self.seek_points[index - 1]):
            return self.position
        if not self.is_at_start:
            self._rewind()
        return 0

    def _seek_to(self, point: SeekPoint) -> bool:
        self.is_at_start = False
        try:
            self.container.seek(
                point.pts - round(PREROLL_SECONDS / self.stream.time_base), stream=self.stream
            )
            frames = self._decode_links()
            for preroll_count, frame in enumerate(frames):
                if frame.pts is None or frame.pts > point.pts:
                    break
                if frame.pts == point.pts and preroll_count:
                    self.frames = chain([frame], frames)
                    self.position, self.timeline = point.position, replace(point.timeline)
                    self.is_seekable = True
                    return True
        except (av.FFmpegError, DecodeError):
            pass
        return False

    def _add_seek_point(self, frame: av.AudioFrame) -> None:
        previous = self.seek_points[-1].position if self.seek_points else PREROLL_SECONDS * self.sample_rate
        if (
            frame.pts is not None
            and self.position >= previous + SEEK_POINT_INTERVAL_SECONDS * self.sample_rate
        ):
            self.seek_points.append(SeekPoint(self.position, frame.pts, replace(self.timeline)))

    def read_blocks(self, sample_rate: int) -> Iterator[np.ndarray]:
        """The rate and the channels may change midway; all is converted to `sample_rate` and `layout`."""
        self.is_at_start = False
        for block in self._convert_frames(sample_rate):
            self.position += len(block)
            yield block

    def _convert_frames(self, sample_rate: int) -> Iterator[np.ndarray]:
        channel_count, previous_pts = self.layout.nb_channels, None
        tolerance = (
            VORBIS_GAP_TOLERANCE_SECONDS
            if self.stream.codec_context.name == "vorbis"
            else GAP_TOLERANCE_SECONDS
        )
        for _, run in groupby(
            self.frames, lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate)
        ):
            converter = av.AudioResampler("flt", self.layout, sample_rate)
            for frame in chain(run, [None]):
                if frame is not None:
                    # A resampler's state cannot be restored, and after a reset a timestamp is ambiguous.
                    is_reset = previous_pts is not None and (frame.pts or 0) < previous_pts
                    self.is_seekable &= frame.sample_rate == sample_rate and not is_reset
                    previous_pts = frame.pts
                    if self.is_seekable:
                        self._add_seek_point(frame)
                    gap_length = round(self.timeline.advance(frame, self.container, tolerance) * sample_rate)
                    for start in range(0, gap_length, BLOCK_LENGTH):
                        yield np.zeros((min(BLOCK_LENGTH, gap_length - start), channel_count), np.float32)
                for converted in converter.resample(frame):
                    yield converted.to_ndarray().reshape(-1, channel_count)

    def close(self) -> None:
        if self.container:
            self.container.close()


class FfmpegDecoder:
    """The channels of all audio streams side by side, at the highest of their sample rates."""

    def __init__(self, file: BinaryIO, verdict: Verdict) -> None:
        self.warnings: list[str] = []
        with closing(
            open_container(ByteRange(file, 0, *verdict.link_offsets[:1]), verdict.open_ended)
        ) as container:
            is_stated = container.duration and not verdict.link_offsets
            self.duration: float | None = container.duration / av.time_base if is_stated else None
            is_supported = [stream.codec_context is not None for stream in container.streams.audio]
        if len(is_supported) > MAX_CHANNELS:
            raise DecodeError(f"has {len(is_supported)} audio streams; the limit is {MAX_CHANNELS}")

        self.streams: list[StreamDecoder] = []
        with ExitStack() as stack:
            for index in range(len(is_supported)):
                if is_supported[index]:
                    stream = stack.enter_context(closing(StreamDecoder(file, verdict, index, self.warnings)))
                    if stream.layout.nb_channels:  # A broadcast can announce a stream that it does not carry.
                        self.streams.append(stream)
                else:
                    self.warnings.append(f"audio stream {index + 1} is ignored: its codec is not supported")
            if not self.streams:
                raise DecodeError("it has no sound that can be decoded")
            self.resources = stack.pop_all()
        self.sample_rate = max(stream.sample_rate for stream in self.streams)
        self.stream_layouts = tuple(_get_layout(stream.layout) for stream in self.streams)

    def seek(self, position: int) -> int:
        return max(stream.seek(position) for stream in self.streams)

    def read_blocks(self, sample_count: int | None) -> Iterator[np.ndarray]:
        readers = [stream.read_blocks(self.sample_rate) for stream in self.streams]
        if len(readers) == 1:
            return readers[0]
        start = max(stream.position for stream in self.streams)
        readers = [
            _skip_samples(reader, start - stream.position) for reader, stream in zip(readers, self.streams)
        ]
        return _join_channels(readers, [len(layout) for layout in self.stream_layouts])

    def close(self) -> None:
        self.resources.close()


def _skip_samples(blocks: Iterator[np.ndarray], sample_count: int) -> Iterator[np.ndarray]:
    for block in blocks:
        if len(block) > sample_count:
            yield block[sample_count:]
        sample_count = max(sample_count - len(block), 0)


def _join_channels(readers: list[Iterator[np.ndarray]], channel_counts: list[int]) -> Iterator[np.ndarray]:
    """Blocks with the channels of all readers, each padded with silence to the end of the longest."""
    pending = [np.zeros((0, channel_count), np.float32) for channel_count in channel_counts]
    while True:
        pending = [block if len(block) else next(reader, block) for block, reader in zip(pending, readers)]
        if not (length := min(filter(None, map(len, pending)), default=0)):
            return
        yield np.hstack(
            [
                block[:length] if len(block) else np.zeros((length, block.shape[1]), np.float32)
                for block in pending
            ]
        )
        pending = [block[length:] for block in pending]
