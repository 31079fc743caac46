"""Any recording as blocks of float samples, known to be whole when the last one has been read."""

import atexit
import os
import shutil
import tempfile
import threading
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self, cast

import numpy as np
import soxr

from dptsep.audio.channels import mix_down
from dptsep.audio.containers import Verdict, inspect
from dptsep.audio.decoders import ChannelLayout, DamagedStartError, DecodeError, Decoder, SndfileDecoder
from dptsep.audio.samples import check_layout, check_values
from dptsep.errors import DamagedAudioError, DptsepError
from dptsep.utils.files import StrPath

MAX_OVERSHOOT_SECONDS = 0.5  # by which Kaldi lets a segment pass the end of its recording
MAX_IDLE_FILES = 32

Source = StrPath | BinaryIO


def name_of(source: Source) -> str:
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else "audio"


class OpenFile(NamedTuple):
    key: Hashable
    """Identifies the file and its version; None for the copy of a pipe."""
    verdict: Verdict
    decoder: Decoder
    resources: ExitStack


class FilePool:
    """Compressed files that stay open between segments, so that each is checked and indexed only once."""

    def __init__(self) -> None:
        self.reset()
        atexit.register(self.trim, 0)
        if hasattr(os, "register_at_fork"):  # A forked worker would share the files' offsets.
            os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.idle_files: list[OpenFile] = []

    def acquire(self, key: Hashable) -> OpenFile | None:
        with self.lock:
            for index, file in enumerate(self.idle_files):
                if file.key == key:
                    return self.idle_files.pop(index)
        return None

    def release(self, file: OpenFile) -> None:
        with self.lock:
            self.idle_files.append(file)
        self.trim(MAX_IDLE_FILES)

    def trim(self, file_count: int) -> None:
        with self.lock:
            while len(self.idle_files) > file_count:
                self.idle_files.pop(0).resources.close()


_pool = FilePool()


def _open_decoder(file: BinaryIO, verdict: Verdict) -> Decoder:
    file.seek(0)
    if file.read(4) in SndfileDecoder.MAGIC and not verdict.open_ended:
        with suppress(DecodeError):
            return SndfileDecoder(file)
    from dptsep.audio.ffmpeg import FfmpegDecoder  # PyAV is slow to import, and WAV and FLAC do without.

    return FfmpegDecoder(file, verdict)


def _open_file(source: Source, name: str) -> OpenFile:
    with ExitStack() as stack:
        key = None
        if isinstance(source, str | os.PathLike):
            try:
                source = stack.enter_context(Path(source).open("rb", buffering=0))
            except OSError as error:
                raise DptsepError(f"{name}: {error.strerror}") from None
            if source.seekable():
                status = os.fstat(source.fileno())
                key = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                if idle_file := _pool.acquire(key):
                    return idle_file
        if key is None:  # The checks and some formats need to seek.
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(source, copy)
            copy.flush()
            source = cast(BinaryIO, copy.raw)
        verdict = inspect(source)
        try:
            decoder = _open_decoder(source, verdict)
        except DecodeError as error:
            if verdict.broken_at is not None or isinstance(error, DamagedStartError):
                raise DamagedAudioError(f"{name}: damaged or cut off; none of it could be read") from None
            raise DptsepError(f"{name}: {str(error) or 'not audio in any known format'}") from None
        stack.callback(decoder.close)
        check_layout(decoder.sample_rate, sum(map(len, decoder.stream_layouts)), name)
        return OpenFile(key, verdict, decoder, stack.pop_all())


class Recording:
    """An open recording. With `salvage`, damage ends it early and is noted in `damage` instead of raised.

    The channels are those of all audio streams, in the file's order and on the container's timeline.
    `stream_layouts` groups and names them: (("FL", "FR"), ("FC",)) is a stereo stream and a mono stream.
    With `channel`, an index from 0, the recording is that channel alone.
    """

    def __init__(
        self, source: Source, salvage: bool = False, name: str | None = None, channel: int | None = None
    ) -> None:
        self.name, self.salvage = name or name_of(source), salvage
        self.damage: str | None = None
        self._file = _open_file(source, self.name)
        self._is_reusable = False
        decoder = self._file.decoder
        self.rate = decoder.sample_rate
        self.duration = decoder.duration
        """In seconds, if the file states it; it can be an estimate."""
        self.stream_layouts: tuple[ChannelLayout, ...] = decoder.stream_layouts
        self.channels = sum(map(len, self.stream_layouts))
        self._columns = slice(None)
        if channel is not None:
            if channel >= self.channels:
                self._file.resources.close()
                raise DptsepError(f"{self.name}: has no channel {channel}; they are 0 to {self.channels - 1}")
            self.stream_layouts, self.channels, self._columns = (("FC",),), 1, slice(channel, channel + 1)

    @property
    def warnings(self) -> list[str]:
        """Defects that cost no decodable audio, one line each. Complete after the last block."""
        return [f"{self.name}: {warning}" for warning in self._file.decoder.warnings]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if self._is_reusable and not (error_type or self.damage):
            _pool.release(self._file)
        else:
            self._file.resources.close()

    def blocks(
        self, start: float = 0.0, end: float | None = None, or_less: bool = False
    ) -> Iterator[np.ndarray]:
        """(time, channels) in any sizes, from `start` to `end` seconds. With `or_less` it may end sooner."""
        key, verdict, decoder, _ = self._file
        self._is_reusable = bool(start and key) and not isinstance(decoder, SndfileDecoder)
        first, last = round(start * self.rate), None if end is None else round(end * self.rate)
        position, is_whole = 0, verdict.broken_at is None
        try:
            position = decoder.seek(first)
            for block in decoder.read_blocks(None if last is None or self.salvage else last - position):
                check_values(block, position, self.rate, self.name)
                yield block[
                    max(first - position, 0) : None if last is None else last - position, self._columns
                ]
                position += len(block)
                if last is not None and position >= last:
                    return
        except DecodeError:
            is_whole = False
        seconds = position / self.rate
        if not is_whole:
            self.damage = f"{self.name}: damaged or cut off; {seconds:.2f} s could be read"
            if not (self.salvage and position):
                raise DamagedAudioError(self.damage)
        elif (start and start >= seconds) or (end and not or_less and end > seconds + MAX_OVERSHOOT_SECONDS):
            raise DptsepError(f"{self.name}: ends at {seconds:.2f} s, before its segment does")

    def read(self, start: float = 0.0, end: float | None = None, or_less: bool = False) -> np.ndarray:
        """All of `blocks` as one array."""
        return np.concatenate([np.zeros((0, self.channels), np.float32), *self.blocks(start, end, or_less)])


def read_mono(
    source: Source,
    rate: int | None = None,
    start: float = 0.0,
    end: float | None = None,
    or_less: bool = False,
    channel: int | None = None,
) -> tuple[np.ndarray, int]:
    """The downmix or one `channel` (time,), at `rate` or else the recording's own, and that rate."""
    with Recording(source, channel=channel) as recording:
        samples = mix_down(recording.read(start, end, or_less), recording.rate)
    if rate in (None, recording.rate):
        return samples, recording.rate
    return soxr.resample(samples, recording.rate, rate), rate
