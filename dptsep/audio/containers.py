"""Checking a file against what its own container declares. Decoders read a cut-off file without a word."""

import os
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, Literal

Order = Literal["little", "big"]

# What writers put for a size that they do not know yet: FFmpeg, SoX, arecord, LAME, GStreamer.
UNKNOWN_SIZES = (range(0x7EFF0000, 0x7F000100), range(0x7FFF0000, 0x80000100), range(0xFFFFFF00, 2**32))
MAX_TRAILER_BYTES = 4096  # of unknown content after the samples
ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
MIRRORED_BYTES = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


@dataclass(frozen=True)
class Verdict:
    broken_at: int | None = None
    """The byte from which the file is damaged or missing."""
    open_ended: bool = False
    """The header was written before the length was known: the audio runs to the end of the file."""
    link_offsets: tuple[int, ...] = ()
    """In a chained Ogg file, the byte at which each link after the first starts."""


class Bytes:
    def __init__(self, file: BinaryIO) -> None:
        self.file, self.size = file, os.fstat(file.fileno()).st_size

    def read(self, start: int, count: int) -> bytes:
        self.file.seek(min(start, self.size))
        return self.file.read(count)

    def number(self, start: int, count: int, order: Order) -> int:
        return int.from_bytes(self.read(start, count), order)

    def reaches(self, end: int) -> Verdict:
        return Verdict(self.size if end > self.size else None)


def inspect(file: BinaryIO) -> Verdict:
    data = Bytes(file)
    head = data.read(0, 1024)
    match head[:4], head[4:8], head[8:12]:
        case b"RIFF" | b"RF64" | b"BW64", _, b"WAVE":
            return _chunked(data, b"data", "little")
        case b"RIFX", _, b"WAVE":
            return _chunked(data, b"data", "big")
        case b"FORM", _, b"AIFF" | b"AIFC":
            return _chunked(data, b"SSND", "big")
        case b"RIFF", _, b"AVI ":
            return _unless_unknown(data, 8, data.number(4, 4, "little"))
        case b".snd", _, _:
            return _unless_unknown(data, data.number(4, 4, "big"), data.number(8, 4, "big"))
        case b"riff", _, _ if (size := data.number(16, 8, "little")) < 2**62:
            return data.reaches(size - 7)  # Wave64, whose padding may be left out
        case b"NIST", _, _:
            return _sphere(data, head)
        case b"OggS", _, _:
            return _ogg(data)
        case b"\x1a\x45\xdf\xa3", _, _:
            return _matroska(data)
        case _, b"ftyp" | b"moov" | b"mdat" | b"wide", _:
            return _mp4(data)
        case b"\x30\x26\xb2\x75", _, _ if (at := data.read(0, 2**16).find(ASF_FILE_PROPERTIES)) > 0:
            is_broadcast = data.number(at + 88, 4, "little") & 1
            return data.reaches(0 if is_broadcast else data.number(at + 40, 8, "little"))
    return Verdict()


def _is_placeholder(size: int) -> bool:
    """A known placeholder, or a whole number of gigabytes, with or without the size of a header."""
    is_round = any(size + 128 >= unit and (size + 128) % unit <= 256 for unit in (10**9, 2**30))
    return is_round or any(size in sizes for sizes in UNKNOWN_SIZES)


def _unless_unknown(data: Bytes, start: int, size: int) -> Verdict:
    if start + size > data.size and _is_placeholder(size):
        return Verdict(open_ended=True)
    return data.reaches(start + size)


def _chunks(data: Bytes, order: Order) -> Iterator[tuple[bytes, int, int]]:
    """The name, start and size of each chunk of a WAV or an AIFF."""
    position = 12
    while position + 8 <= data.size and (name := data.read(position, 4)).strip(b"\0"):
        size = data.number(position + 4, 4, order)
        yield name, position + 8, size
        position += 8 + size + size % 2


def _chunked(data: Bytes, samples: bytes, order: Order) -> Verdict:
    long_size = None
    for name, start, size in _chunks(data, order):
        if name == b"ds64":
            long_size = data.number(start + 8, 8, "little")
        elif name == samples:
            size = long_size if long_size is not None and size == 2**32 - 1 else size
            if _has_samples_after(data, start, size, order):
                return Verdict(open_ended=True)
            return _unless_unknown(data, start, size)
    return Verdict()


def _has_samples_after(data: Bytes, start: int, size: int, order: Order) -> bool:
    """If a recorder died, or the size wrapped at 4 GB, samples follow, not a chunk, a tag or padding."""
    end = start + size
    if data.size - end <= (MAX_TRAILER_BYTES if size else 0):
        return False
    trailer = re.match(rb"(?s)\0?(?:(?i:ID3|LIST)|TAG|APETAGEX|[\w ]{4}(....))", data.read(end, 9))
    if trailer and int.from_bytes(trailer[1] or b"", order) <= data.size - end:
        return False
    return not size or any(data.read(offset, 2**20).strip(b"\0") for offset in range(end, data.size, 2**20))


def _sphere(data: Bytes, head: bytes) -> Verdict:
    """Compressed samples have no fixed size; the decoder's count of them is checked instead."""
    fields = dict(re.findall(rb"^(\w+) -\w+ (\d{1,15})\s*$", head, re.MULTILINE))
    if b"embedded-" in head or not head[8:16].strip().isdigit():
        return Verdict()
    count, channels, width = (
        int(fields.get(key, 0)) for key in (b"sample_count", b"channel_count", b"sample_n_bytes")
    )
    return data.reaches(int(head[8:16]) + count * channels * width)


def _ogg(data: Bytes) -> Verdict:
    """Every page is whole, has its checksum, and follows the one before. Tags may trail the last page."""
    position, ended, is_in_header = 0, False, True
    link_offsets: tuple[int, ...] = ()
    expected: dict[bytes, int] = {}
    while position < data.size:
        header = data.read(position, 27 + 255)
        if len(header) < 27 or header[:4] != b"OggS":
            return Verdict(None if ended else position, link_offsets=link_offsets)
        page = data.read(position, 27 + header[26] + sum(header[27 : 27 + header[26]]))
        # Ogg's CRC is zlib's with the bits of each byte in the other order, and no inversions.
        mirrored = (page[:22] + bytes(4) + page[26:]).translate(MIRRORED_BYTES)
        checksum = (
            (zlib.crc32(mirrored, 0xFFFFFFFF) ^ 0xFFFFFFFF).to_bytes(4, "big").translate(MIRRORED_BYTES)
        )
        stream, number = page[14:18], int.from_bytes(page[18:22], "little")
        # Captures of broadcasts jump from their headers to wherever the broadcast was.
        if checksum != page[22:26] or (number and expected.get(stream, number) != number):
            return Verdict(position, link_offsets=link_offsets)
        begins_stream = bool(page[5] & 2)
        if begins_stream and not is_in_header:
            link_offsets += (position,)
        is_in_header = begins_stream
        expected.pop(stream, None)
        if any(page[6:14]) and page[6:14] != b"\xff" * 8:
            expected[stream] = number + 1
        position, ended = position + len(page), bool(page[5] & 4)
    return Verdict(link_offsets=link_offsets)


def _matroska(data: Bytes) -> Verdict:
    """The elements follow each other without a gap."""
    segment, cluster = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"
    position, end = 0, None
    while position < (end or data.size):
        header = data.read(position, 13).ljust(18, b"\0")
        name_length = 9 - header[0].bit_length()
        size_length = 9 - header[name_length].bit_length()
        if name_length > 4 or size_length > 8:
            return Verdict(position)
        name, unknown = header[:name_length], 2 ** (7 * size_length) - 1
        size = int.from_bytes(header[name_length : name_length + size_length], "big") & unknown
        start = position + name_length + size_length
        if name == segment and size != unknown:
            end = start + size
        if name not in (segment, cluster) and start + size > data.size:
            return Verdict(position)
        position = start if name in (segment, cluster) else start + size
    return Verdict()


def _mp4(data: Bytes) -> Verdict:
    """No box is cut short. After the samples and their index, only more of those: phones add trailers."""
    position, seen = 0, set[bytes]()
    while position + 8 <= data.size:
        size, name = data.number(position, 4, "big"), data.read(position + 4, 4)
        size = data.number(position + 8, 8, "big") if size == 1 else size
        if size < 8:
            break
        if position + size > data.size and (name in (b"mdat", b"moof") or not {b"mdat", b"moov"} <= seen):
            return Verdict(data.size)
        position += size
        seen.add(name)
    return Verdict(None if position < data.size - 8 or b"mdat" in seen else data.size)
