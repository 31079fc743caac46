"""Live input and output: raw PCM on pipes, and the microphone."""

import io
import os
import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import soundfile

from dptsep.audio.samples import to_float
from dptsep.errors import DptsepError, needs_extra

PCM_TYPES = {"s16le": "<i2", "s32le": "<i4", "f32le": "<f4", "mulaw": "u1", "alaw": "u1"}
G711_SUBTYPES = {"mulaw": "ULAW", "alaw": "ALAW"}


class Inbox:
    """Bytes that arrive on another thread, so that the sender never waits for the model."""

    def __init__(self, encoding: str, channels: int) -> None:
        self.encoding, self.type, self.channels = encoding, np.dtype(PCM_TYPES[encoding]), channels
        self.queue: queue.Queue[bytes] = queue.Queue(1024)
        self.closed = False

    def close(self, *_: object) -> None:
        """Take no more. This is safe to call from a signal handler."""
        self.closed = True

    def read_from(self, descriptor: int) -> None:
        def pump() -> None:
            try:
                while not self.closed and (data := os.read(descriptor, 8192)):
                    self.queue.put(data)
            finally:
                self.queue.put(b"")

        threading.Thread(target=pump, daemon=True).start()

    @contextmanager
    def listening(self, rate: int) -> Iterator[None]:
        """To the default microphone."""

        def hear(data: bytes, *_: object) -> None:
            if not self.closed:
                self.queue.put(bytes(data))

        try:
            with needs_extra("mic"):
                import sounddevice
        except OSError as error:
            raise DptsepError(f"cannot use the microphone: {error}") from None
        try:
            microphone = sounddevice.RawInputStream(
                rate, rate // 50, channels=self.channels, dtype=self.type.name, latency="low", callback=hear
            )
        except sounddevice.PortAudioError as error:
            raise DptsepError(f"cannot use the microphone: {error}") from None
        with microphone:
            yield

    def blocks(self) -> Iterator[np.ndarray]:
        """(time, channels): all that has arrived since the last one, until the input ends or is closed."""
        pending, size, ended = b"", self.type.itemsize * self.channels, False
        while not ended and not (self.closed and self.queue.empty()):
            with suppress(queue.Empty):
                parts = [
                    self.queue.get(timeout=0.1),
                    *(self.queue.get() for _ in range(min(self.queue.qsize(), 63))),
                ]
                pending, ended = b"".join([pending, *parts]), not parts[-1]
            whole = len(pending) - len(pending) % size
            yield decode_pcm(pending[:whole], self.encoding).reshape(-1, self.channels)
            pending = pending[whole:]


def decode_pcm(data: bytes, encoding: str) -> np.ndarray:
    if subtype := G711_SUBTYPES.get(encoding):
        options = {"samplerate": 8000, "channels": 1, "format": "RAW", "subtype": subtype}
        return soundfile.read(io.BytesIO(data), dtype="float32", **options)[0]
    return to_float(np.frombuffer(data, PCM_TYPES[encoding]))


def to_pcm(tracks: np.ndarray, encoding: str) -> bytes:
    """(tracks, time) as interleaved channels. Integers stop at full scale rather than wrap round."""
    if subtype := G711_SUBTYPES.get(encoding):
        soundfile.write(file := io.BytesIO(), tracks.T.ravel().clip(-1, 1), 8000, subtype, format="RAW")
        return file.getvalue()
    kind = np.dtype(PCM_TYPES[encoding])
    if kind.kind == "i":
        limits = np.iinfo(kind)
        tracks = np.round(tracks * np.float64(-limits.min)).clip(limits.min, limits.max)
    return tracks.T.astype(kind).tobytes()
