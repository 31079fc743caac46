"""A model on pairs of speakers in noise, in a room, at other sample rates and levels, and on one speaker."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from scipy.signal import fftconvolve

from dptsep.audio.finding import find_audio
from dptsep.audio.reader import read_mono
from dptsep.errors import DptsepError
from dptsep.evaluation.results import Values
from dptsep.evaluation.room import simulate_room
from dptsep.scoring.signals import compute_si_snr, compute_si_snri, match_tracks
from dptsep.separate.separator import Separator

SAMPLE_RATE = 16000
LEVEL_GAP_DB = 10  # of the noise below the speech, and of the quiet speaker below the other
RT60_RANGE = (0.3, 0.6)


class Condition(NamedTuple):
    mixture: np.ndarray
    sources: np.ndarray
    sample_rate: int


def compute_level_db(signal: np.ndarray, reference: np.ndarray) -> float:
    return 10 * np.log10((np.square(signal).sum() + 1e-20) / np.square(reference).sum())


def _mix(sources: np.ndarray, noise: np.ndarray | int = 0, sample_rate: int = SAMPLE_RATE) -> Condition:
    sources = soxr.resample(sources.T, SAMPLE_RATE, sample_rate).T.astype(np.float32)
    return Condition((sources.sum(0) + noise).astype(np.float32), sources, sample_rate)


def simulate_conditions(
    sources: np.ndarray, noise: np.ndarray, rng: np.random.Generator
) -> dict[str, Condition]:
    """One pair of sources, (2, time), under every condition."""
    length = sources.shape[1]
    noise = np.resize(np.roll(noise, rng.integers(len(noise))), length)
    noise = noise * 10 ** ((compute_level_db(sources.sum(0), noise + 1e-9) - LEVEL_GAP_DB) / 20)
    rirs = simulate_room(SAMPLE_RATE, rng.uniform(*RT60_RANGE), rng)[:2]
    quiet_gain = 10 ** ((compute_level_db(sources[0], sources[1]) - LEVEL_GAP_DB) / 20)
    return {
        "clean": _mix(sources),
        "noise": _mix(sources, noise),
        "room": _mix(fftconvolve(sources, rirs, axes=1)[:, :length]),
        "48khz": _mix(sources, sample_rate=48000),
        "8khz": _mix(sources, sample_rate=8000),
        "quiet_speaker": _mix(sources * np.array([[1], [quiet_gain]])),
        "single_speaker": Condition(sources[0], sources[:1], SAMPLE_RATE),
    }


def generate_conditions(pair_directory: Path, noise_directory: Path) -> Iterator[dict[str, Condition]]:
    """For each pair in the subdirectories `s1` and `s2`. A pair's index seeds it and selects its noise."""
    first_paths, second_paths = (find_audio(pair_directory / name) for name in ("s1", "s2"))
    if not first_paths or [path.stem for path in first_paths] != [path.stem for path in second_paths]:
        raise DptsepError(f"{pair_directory}: expected recordings of the same names in s1 and s2")
    noises = [read_mono(path, SAMPLE_RATE)[0] for path in find_audio(noise_directory)]
    if not noises or not all(map(len, noises)):
        raise DptsepError(f"{noise_directory}: expected noise recordings, none of them empty")
    for index, paths in enumerate(zip(first_paths, second_paths)):
        first, second = (read_mono(path, SAMPLE_RATE)[0] for path in paths)
        if len(first) != len(second) or not (first.any() and second.any()):
            raise DptsepError(f"{paths[0]} and {paths[1]} must have the same length and not be silent")
        rng = np.random.default_rng([1, index])
        yield simulate_conditions(np.stack([first, second]), noises[index % len(noises)], rng)


def measure_conditions(separator: Separator, conditions: dict[str, Condition], oracle_count: bool) -> Values:
    """With `oracle_count`, the separator is told that a pair has two speakers."""
    values = {}
    for name, (mixture, sources, sample_rate) in conditions.items():
        tracks = separator(mixture, sample_rate, speakers=2 if oracle_count and len(sources) == 2 else None)
        if name == "single_speaker":
            loudest = np.square(tracks).sum(1).argmax()
            values[name] = compute_si_snr(tracks[loudest], sources[0])
            values[f"{name}_idle_level"] = compute_level_db(np.delete(tracks, loudest, 0), tracks[loudest])
            continue
        si_snris = compute_si_snri(match_tracks(tracks, sources), sources, mixture)
        values[name] = si_snris[1] if name == "quiet_speaker" else si_snris.mean()
        if name == "clean":
            values["sum_level"] = compute_level_db(tracks.sum(0), mixture)
    return {name: float(value) for name, value in values.items()}


def summarize_conditions(cases: list[Values]) -> Values:
    """Means, but medians for one speaker, where a nearly perfect result has no bound."""
    summary: Values = {"count": len(cases)}
    for name in cases[0]:
        values = [case[name] for case in cases]
        summary[name] = float(np.median(values) if name.startswith("single_speaker") else np.mean(values))
    return summary
