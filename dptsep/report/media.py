"""Sound and pictures as data URLs."""

import base64
import io
from collections.abc import Iterable

import numpy as np
import soundfile
import soxr
from matplotlib.image import imsave
from numpy.lib.stride_tricks import sliding_window_view

COLUMNS = 1200
RANGE_DB = 70


def _url(kind: str, file: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def encode_sound(blocks: Iterable[np.ndarray], sample_rate: int) -> str:
    """As MP3, which every browser plays. A constant bit rate makes seeking exact."""
    mp3_rate, file = 16000 if sample_rate <= 16000 else 24000, io.BytesIO()
    resampler = soxr.ResampleStream(sample_rate, mp3_rate, 1)
    options = {"format": "MP3", "compression_level": 0.62, "bitrate_mode": "CONSTANT"}
    with soundfile.SoundFile(file, "w", mp3_rate, 1, **options) as sound:
        for block in blocks:
            sound.write(resampler.resample_chunk(block.astype(np.float32)))
        rest = resampler.resample_chunk(np.zeros(0, np.float32), last=True)
        sound.write(rest if len(rest) or sound.frames else np.zeros(1))  # An MP3 cannot be empty.
    return _url("audio/mpeg", file)


def _power(signal: np.ndarray, rate: int) -> np.ndarray:
    """(bins up to 8 kHz, at most COLUMNS), in dB."""
    size = round(0.032 * rate)
    frames = sliding_window_view(np.pad(signal, size // 2 + 1), size)[:: size // 4]
    columns = np.array_split(frames, min(len(frames), COLUMNS))
    power = [np.square(np.abs(np.fft.rfft(column * np.hanning(size))[:, :257])).mean(0) for column in columns]
    return 10 * np.log10(np.transpose(power) + 1e-20)


def picture(values: np.ndarray, low: float, high: float, format: str = "jpeg") -> str:
    """A pixel for each value, with the first row at the bottom."""
    imsave(file := io.BytesIO(), values, vmin=low, vmax=high, cmap="magma", origin="lower", format=format)
    return _url(f"image/{format}", file)


def spectrograms(signals: np.ndarray, rate: int) -> list[str]:
    """All on one scale of colours, so that a quiet track looks quiet."""
    powers = [_power(signal, rate) for signal in signals]
    top = max(-100, *(power.max() for power in powers))
    return [picture(power, top - RANGE_DB, top) for power in powers]


def masks(tracks: np.ndarray, mixture: np.ndarray, rate: int) -> list[str]:
    """Each track's magnitude over the mixture's, from 0 to 1."""
    whole = np.maximum(_power(mixture, rate), -150)
    return [picture(10 ** ((_power(track, rate) - whole) / 20), 0, 1) for track in tracks]
