"""The decoder interface, and libsndfile's decoder for plain sample formats. FFmpeg's is in `ffmpeg`."""

import os
from collections.abc import Iterator
from typing import BinaryIO, Protocol

import numpy as np
import soundfile

BLOCK_LENGTH = 16384  # samples; also the most that salvaging loses before an error

ChannelLayout = tuple[str, ...]
"""FFmpeg's name for each channel of a stream: FL, FR, FC, LFE, ...; "" if the file assigns none."""


class DecodeError(Exception):
    """The file, or the rest of it, cannot be decoded."""


class DamagedStartError(DecodeError):
    """The format is known, but not even the first frame can be decoded."""


class Decoder(Protocol):
    sample_rate: int
    stream_layouts: tuple[ChannelLayout, ...]
    duration: float | None
    """In seconds, as the file states it."""
    warnings: list[str]

    def seek(self, position: int) -> int:
        """Move to a sample index at or before `position`, and return that index."""

    def read_blocks(self, sample_count: int | None) -> Iterator[np.ndarray]:
        """Float32 (time, channels). `sample_count` is a hint at how much will be consumed."""

    def close(self) -> None: ...


class SndfileDecoder:
    MAGIC = (b"RIFF", b"RIFX", b"RF64", b"FORM", b"NIST", b"fLaC")

    def __init__(self, file: BinaryIO) -> None:
        file.seek(0)
        try:  # libsndfile closes a descriptor that it rejects, whatever `closefd` says.
            self.sound = soundfile.SoundFile(os.dup(file.fileno()))
        except soundfile.LibsndfileError:
            raise DecodeError from None
        if self.sound.frames > 2**60:  # a FLAC that does not state its length
            self.close()
            raise DecodeError
        self.sample_rate = self.sound.samplerate
        self.duration: float | None = self.sound.frames / self.sample_rate
        self.stream_layouts: tuple[ChannelLayout, ...] = (self._read_layout(file),)
        self.warnings: list[str] = []

    def _read_layout(self, file: BinaryIO) -> ChannelLayout:
        if self.sound.channels > 2:
            from dptsep.audio.ffmpeg import probe_layout  # soundfile does not expose the channel mask.

            offset = file.tell()  # libsndfile's descriptor shares it.
            layout = probe_layout(file)
            file.seek(offset)
            if len(layout) == self.sound.channels:
                return layout
        return {1: ("FC",), 2: ("FL", "FR")}.get(self.sound.channels, ("",) * self.sound.channels)

    def seek(self, position: int) -> int:
        if not (position and self.sound.seekable()):
            return 0
        try:
            return self.sound.seek(min(position, self.sound.frames))
        except soundfile.LibsndfileError:
            raise DecodeError from None

    def read_blocks(self, sample_count: int | None) -> Iterator[np.ndarray]:
        # A known `sample_count` takes few reads, because in FLAC each read costs a seek.
        read_length = min(sample_count, 16 * BLOCK_LENGTH) if sample_count else BLOCK_LENGTH
        remaining = self.sound.frames - (self.sound.tell() if self.sound.seekable() else 0)
        try:
            while remaining:
                samples = self.sound.read(min(read_length, remaining), "float32", always_2d=True)
                if not len(samples):
                    raise DecodeError
                remaining -= len(samples)
                yield from np.split(samples, range(BLOCK_LENGTH, len(samples), BLOCK_LENGTH))
        except soundfile.LibsndfileError:
            raise DecodeError from None

    def close(self) -> None:
        self.sound.close()
