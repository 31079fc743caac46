"""The decoded frames of one audio stream, checked for the damage that FFmpeg skips silently."""

import os
import re
from collections.abc import Iterator
from typing import Any, BinaryIO, NoReturn

import av

from dptsep.audio.decoders import DecodeError

# Their structure is checked byte by byte in `containers`, and their stated durations can exceed the audio.
STRUCTURALLY_CHECKED_FORMATS = ("ogg", "matroska", "mov", "asf", "avi", "wav", "aiff", "amr")
DURATION_TOLERANCE_SECONDS = 0.06
MP3_FRAME_SYNC = re.compile(rb"(?=\xff[\xe2\xe3\xf2\xf3\xfa\xfb])")
MP3_TAGS = (b"ID3", b"TAG", b"APETAGEX")


class ByteRange:
    """Part of a file, with its own offset and without a name, so that FFmpeg probes only the content."""

    def __init__(self, file: BinaryIO, start: int = 0, end: int | None = None) -> None:
        self.file, self.start, self.offset = file, start, 0
        self.size = (end or os.fstat(file.fileno()).st_size) - start

    def read(self, count: int) -> bytes:
        if self.offset >= self.size:
            return b""
        self.file.seek(self.start + self.offset)
        content = self.file.read(min(count, self.size - self.offset))
        self.offset += len(content)
        return content

    def seek(self, offset: int, whence: int) -> int:
        offset += (0, self.offset, self.size)[whence]
        if offset < 0:  # FFmpeg looks for tags at offsets that a short file does not have.
            return -1
        self.offset = offset
        return offset

    def tell(self) -> int:
        return self.offset


def _refuse_to_open(*_: Any) -> NoReturn:
    raise DecodeError("it is a playlist or refers to other files, and those are never opened")


def open_container(content: ByteRange, ignore_length: bool = False) -> Any:
    content.seek(0, os.SEEK_SET)
    options = {"protocol_whitelist": "none"} | ({"ignore_length": "1"} if ignore_length else {})
    try:
        return av.open(content, "r", container_options=options, io_open=_refuse_to_open)
    except (av.FFmpegError, OSError):
        raise DecodeError from None


def get_format(container: Any) -> str:
    return container.format.name.split(",")[0]


def decode_frames(
    container: Any, stream: Any, broken_at: int | None, warnings: list[str]
) -> Iterator[av.AudioFrame]:
    """Frames from the container's current position, up to the byte offset `broken_at`."""
    format_name = get_format(container)
    stream.codec_context.options = {"err_detect": "crccheck+explode" if format_name == "flac" else "0"}
    has_started, has_lost_frames = False, False
    end_time, decoded_seconds, min_packet_size = 0.0, 0.0, 2**31
    try:
        for packet in container.demux():
            if broken_at is not None and (packet.pos or 0) >= broken_at:
                break
            if packet.pts is not None and packet.time_base:
                if has_started and format_name == "flac" and packet.pts * packet.time_base > end_time + 1e-6:
                    raise DecodeError  # FFmpeg skips broken frames, but FLAC numbers them.
                end_time = max(end_time, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index != stream.index:
                continue
            try:
                frames = stream.decode(packet)
            except av.FFmpegError:
                if not has_started and format_name in ("mp3", "aac", "mpegts"):
                    continue  # A captured broadcast starts anywhere.
                if format_name != "mp3":
                    raise
                if bytes(packet).startswith(MP3_TAGS):
                    continue  # at the end, or between concatenated files
                frames = _decode_after_stray_bytes(stream, packet, min_packet_size, warnings)
                has_lost_frames |= not frames
            if not frames:
                continue
            if (has_lost_frames or packet.is_corrupt) and format_name not in ("wav", "mpegts"):
                raise DecodeError
            has_started, min_packet_size = True, min(min_packet_size, packet.size)
            decoded_seconds += sum(frame.samples / frame.sample_rate for frame in frames)
            yield from frames
    except av.FFmpegError:
        raise DecodeError from None
    if format_name == "mp3":
        end_time -= max(container.start_time or 0, 0) / av.time_base
    if (
        container.duration
        and container.duration_estimation_method == "stream"
        and format_name not in STRUCTURALLY_CHECKED_FORMATS
        # Shorten's packets have no timestamps.
        and (end_time or decoded_seconds) < container.duration / av.time_base - DURATION_TOLERANCE_SECONDS
    ):
        raise DecodeError


def _decode_after_stray_bytes(
    stream: Any, packet: av.Packet, min_frame_size: int, warnings: list[str]
) -> list[av.AudioFrame]:
    """The MP3 frame behind stray bytes, if those are too few to be the remains of a lost frame."""
    content = bytes(packet)
    for sync in MP3_FRAME_SYNC.finditer(content, 1, min_frame_size + 1):
        frame_packet = av.Packet(content[sync.start() :])
        frame_packet.pts, frame_packet.time_base = packet.pts, packet.time_base
        try:
            frames = stream.decode(frame_packet)
        except av.FFmpegError:
            continue
        if not warnings:
            warnings.append(f"skipped {sync.start()} stray bytes between MP3 frames, at byte {packet.pos}")
        return frames
    return []
