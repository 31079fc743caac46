"""Room impulse responses (RIRs), simulated or measured, from several positions to one microphone."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from random import Random

import numpy as np

from dptsep.audio.blocks import fit_length
from dptsep.audio.reader import read_mono
from dptsep.errors import DptsepError
from dptsep.utils.files import atomic_write
from dptsep.utils.parallel import parallel_map

RIR_SECONDS = 0.5  # At an RT60 of 0.6 s, the rest is 50 dB down.
RT60_RANGE = (0.15, 0.7)
POSITION_COUNT, MAX_ORDER, OVERSAMPLING, SOUND_SPEED = 4, 28, 8, 343.0
ONSET = 16  # samples before the direct path


def simulate_room(sample_rate: int, seed: int) -> np.ndarray:
    """The image-source method in a random shoebox: (POSITION_COUNT, time)"""
    rng, length = np.random.default_rng([0, seed]), round(RIR_SECONDS * sample_rate)
    size, rt60 = rng.uniform([3, 3, 2.4], [9, 8, 3.6]), rng.uniform(*RT60_RANGE)
    microphone = size * rng.uniform([0.15, 0.15, 0.25], [0.85, 0.85, 0.55])
    indices = np.arange(-MAX_ORDER, MAX_ORDER + 1)
    reflections = sum(np.ix_(*[np.abs(indices)] * 3), np.zeros(1)).ravel()
    # Specular images decay more slowly than Eyring's formula predicts, hence the factor 1.3.
    log_reflection = -1.3 * 0.0805 * size.prod() / (2 * size @ np.roll(size, 1) * rt60)
    # Random signs keep the late reflections from adding up at low frequencies.
    signs = np.where(reflections > 2, rng.choice([-1, 1], len(reflections)), 1)
    amplitudes = signs * np.exp(log_reflection * reflections)
    impulses = np.zeros((POSITION_COUNT, length * OVERSAMPLING))
    for row in impulses:
        source = size * rng.uniform([0.1, 0.1, 0.4], [0.9, 0.9, 0.65])
        source = microphone + (source - microphone) * rng.uniform(0.2, 1)
        images = indices[:, None] * size + np.where(indices[:, None] % 2, size - source, source)
        distances = np.sqrt(sum(np.ix_(*np.square(images - microphone).T), np.zeros(1))).ravel().clip(0.2)
        delays = ((distances - distances.min()) / SOUND_SPEED * sample_rate + ONSET) * OVERSAMPLING
        row[:] = np.bincount(delays.astype(int), amplitudes / distances, len(row))[: len(row)]
    spectra = np.fft.rfft(impulses, 2 * length * OVERSAMPLING)[:, : length + 1]
    # Air and walls absorb high frequencies faster.
    low_pass = 1 / (1 + (np.fft.rfftfreq(2 * length, 1 / sample_rate) / rng.uniform(1000, 4000)) ** 2)
    low, high = (np.fft.irfft(spectra * mask)[:, :length] for mask in (low_pass, 1 - low_pass))
    decay = np.exp(-6.9 * rng.uniform(0, 0.6) * np.arange(length) / sample_rate / rt60)
    return (low + high * decay).astype(np.float32)


def load_simulated_rooms(count: int, sample_rate: int, cache_directory: Path) -> np.ndarray:
    """(count, POSITION_COUNT, time)"""
    path = cache_directory / f"rirs-{count}-{sample_rate}.npy"
    if not path.exists():
        rooms = list(parallel_map("simulating rooms", partial(simulate_room, sample_rate), range(count)))
        with atomic_write(path) as temporary, temporary.open("wb") as file:
            np.save(file, np.stack(rooms))
    return np.load(path)


def read_measured_rooms(paths: Sequence[Path], sample_rate: int) -> list[np.ndarray]:
    """The RIRs of one directory are the positions in one room: a list of (positions, time)"""
    rooms: dict[Path, list[np.ndarray]] = {}
    for path in paths:
        response = read_mono(path, sample_rate)[0]
        if not response.any():
            raise DptsepError(f"{path}: the impulse response is silent")
        direct_path = int(np.argmax(np.abs(response) > np.abs(response).max() / 2))
        trimmed = fit_length(response[max(direct_path - ONSET, 0) :], round(RIR_SECONDS * sample_rate))
        rooms.setdefault(path.parent, []).append(trimmed)
    return [np.stack(responses) for responses in rooms.values()]


class RirTable:
    """All responses in one array, with unit energy: (rows, time)"""

    IDENTITY = 0

    def __init__(self, simulated: Sequence[np.ndarray] = (), measured: Sequence[np.ndarray] = ()) -> None:
        rooms = [*simulated, *measured]
        identity = np.eye(1, rooms[0].shape[1] if rooms else 1, dtype=np.float32)
        responses = np.concatenate([identity, *rooms])
        self.responses = responses / np.linalg.norm(responses, axis=1, keepdims=True)
        rows = [range(*bounds) for bounds in pairwise(accumulate(map(len, rooms), initial=1))]
        self.rooms = {"room": rows[: len(simulated)], "measured_room": rows[len(simulated) :]}

    def sample_rows(self, rng: Random, kind: str | None, count: int) -> list[int]:
        """`count` positions in one room of this kind, distinct as far as it has that many."""
        room = rng.choice(self.rooms[kind]) if kind else [self.IDENTITY]
        return (rng.sample(room, min(count, len(room))) * count)[:count]
