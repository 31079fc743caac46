"""Encoding a track as an audio file."""

from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from dptsep.audio.buffer import SampleBuffer
from dptsep.audio.resample import create_resampler
from dptsep.errors import DptsepError

SIGNATURE = "separated by dptsep"
BLOCK_LENGTH = 2**16
MAX_WAV_BYTES = 2**32 - 2**16


@dataclass(frozen=True)
class Format:
    container: str
    subtypes: tuple[str, ...]
    """The default comes first."""
    rates: tuple[int, ...] = ()
    """Those that the encoder takes, if not all."""


FORMATS = {
    "wav": Format("WAV", ("FLOAT", "DOUBLE", "PCM_32", "PCM_24", "PCM_16", "PCM_U8", "ULAW", "ALAW")),
    "flac": Format("FLAC", ("PCM_24", "PCM_16", "PCM_S8")),
    "mp3": Format("MP3", ("MPEG_LAYER_III",), (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)),
    "opus": Format("OGG", ("OPUS",), (8000, 12000, 16000, 24000, 48000)),
}


class Encoding:
    def __init__(self, format: str = "wav", subtype: str | None = None) -> None:
        self.suffix = format.lower()
        if self.suffix not in FORMATS:
            raise DptsepError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}")
        self.format = FORMATS[self.suffix]
        self.subtype = (subtype or self.format.subtypes[0]).upper()
        if self.subtype not in self.format.subtypes:
            raise DptsepError(
                f"{format} has no subtype {subtype!r}; choose from {', '.join(self.format.subtypes)}"
            )

    def get_gain(self, peak: float) -> float:
        """What samples up to `peak` are scaled by, so that none clips. Lossy codecs overshoot."""
        limit = np.inf if self.subtype in ("FLOAT", "DOUBLE") else 0.95 if self.format.rates else 1.0
        return limit / peak if peak > limit else 1.0


class _DeferredErrorFile:
    """A file that keeps its first error for later, since none can be raised through libsndfile."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.seek, self.tell, self.read = file, file.seek, file.tell, file.read
        self.error: OSError | None = None

    def write(self, data: bytes) -> int:
        done = 0
        try:
            while done < len(data) and not self.error:
                done += self.file.write(data[done:])
        except OSError as error:
            self.error = error
        return len(data)


def write_track(path: Path, buffer: SampleBuffer, row: int, sample_rate: int, encoding: Encoding) -> None:
    """Write one row of `buffer`. If any of its rows would clip, each is lowered by the same gain."""
    file_rate = min(
        encoding.format.rates or (sample_rate,), key=lambda rate: (abs(rate - sample_rate), -rate)
    )
    container, gain = encoding.format.container, np.float32(encoding.get_gain(buffer.peak))
    if container != "WAV" and not buffer.length:
        raise DptsepError(f"a recording with no samples cannot be written as {encoding.suffix}; use wav")
    sample_bytes = {"DOUBLE": 8, "FLOAT": 4, "PCM_32": 4, "PCM_24": 3, "PCM_16": 2}.get(encoding.subtype, 1)
    if container == "WAV" and buffer.length * sample_bytes > MAX_WAV_BYTES:
        container = "RF64"
    resampler = create_resampler(sample_rate, file_rate, 1)
    with path.open("wb+", buffering=0) as file:
        target = _DeferredErrorFile(file)
        try:
            with soundfile.SoundFile(target, "w", file_rate, 1, encoding.subtype, format=container) as sound:
                sound.comment = SIGNATURE
                for block, is_final in buffer.iterate_blocks(BLOCK_LENGTH, [row]):
                    sound.write(resampler(block, is_final)[0] * gain)
        except soundfile.LibsndfileError as error:
            raise target.error or DptsepError(
                f"cannot write {encoding.suffix}: {error.error_string}"
            ) from None
        if target.error:
            raise target.error


def is_our_track(path: Path) -> bool:
    """Whether dptsep wrote this file. The comment is near the start, or in an MP3 at the end."""
    with path.open("rb") as file:
        head = file.read(1024)
        file.seek(max(path.stat().st_size - 128, 0))
        return SIGNATURE.encode() in head + file.read()
