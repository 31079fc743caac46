"""Speech as it sounds after a telephone line or a lossy codec."""

import io
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr

from dptsep.data.simulation.store import AudioStore, NamedSignals
from dptsep.data.speakers import trim_and_level
from dptsep.utils.parallel import parallel_map

SECONDS = 12  # of each speaker

CODECS: list[dict[str, Any]] = [
    {"samplerate": 8000, "format": "WAV", "subtype": "GSM610"},
    {"samplerate": 8000, "format": "WAV", "subtype": "ULAW"},
    {"samplerate": 8000, "format": "WAV", "subtype": "G721_32"},
    {"samplerate": 16000, "format": "MP3", "compression_level": 0.9, "bitrate_mode": "CONSTANT"},
    {"samplerate": 16000, "format": "OGG", "subtype": "OPUS", "compression_level": 0.98},
]


def apply_codec(signal: np.ndarray, sample_rate: int, codec: dict[str, Any]) -> np.ndarray:
    file, normalized = io.BytesIO(), signal * (0.7 / abs(signal).max())
    soundfile.write(file, soxr.resample(normalized, sample_rate, codec["samplerate"]), **codec)
    file.seek(0)
    with soundfile.SoundFile(file) as sound:
        return soxr.resample(sound.read(sound.frames, dtype="float32"), sound.samplerate, sample_rate)


def _encode_speaker(speech: AudioStore, sample_rate: int, job: tuple[int, int]) -> tuple[str, np.ndarray]:
    codec, speaker = job
    offset = int(np.random.default_rng(job).integers(speech.lengths[speaker]))
    crop = speech.read_crop(speaker, offset, min(SECONDS * sample_rate, speech.lengths[speaker]))
    return f"{codec}-{speaker}", trim_and_level(apply_codec(crop, sample_rate, CODECS[codec]), sample_rate)


def open_coded_store(speech: AudioStore, sample_rate: int) -> AudioStore:
    """A crop of each speaker through each of CODECS: entry `codec * len(speech) + speaker`."""

    def generate() -> NamedSignals:
        jobs = list(product(range(len(CODECS)), range(len(speech))))
        return parallel_map("applying codecs", partial(_encode_speaker, speech, sample_rate), jobs)

    return AudioStore.open_or_build(Path(f"{speech.directory}-coded"), generate, sample_rate)
