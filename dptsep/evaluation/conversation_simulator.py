"""Long conversations with overlaps, pauses and monologues, built from recordings of single speakers."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy.signal import butter, sosfilt

from dptsep.audio.reader import read_mono
from dptsep.data.speakers import Entries, split_frames, trim_and_level
from dptsep.errors import DptsepError
from dptsep.scoring.annotations import Segment

SAMPLE_RATE = 16000
FADE_SAMPLES = 320
MONOLOGUE_SECONDS = 40
MIN_RELATIVE_POWER = 1e-3  # of a frame of speech, against the mean of its source's turns
MIN_PAUSE_SECONDS = 0.5


def _draw_speech(paths: Sequence[Path], length: int, rng: np.random.Generator) -> np.ndarray:
    parts: list[np.ndarray] = []
    while sum(map(len, parts)) < length:
        path = paths[rng.choice(len(paths))]
        parts.append(trim_and_level(read_mono(path, SAMPLE_RATE)[0], SAMPLE_RATE))
        if not len(parts[-1]):
            raise DptsepError(f"{path}: is silent")
    fades = np.minimum(np.minimum(np.arange(length), np.arange(length)[::-1]) / FADE_SAMPLES, 1)
    return np.concatenate(parts)[:length] * fades


def simulate_conversation(
    recordings: Sequence[Sequence[Path]], seconds: float, rng: np.random.Generator
) -> np.ndarray:
    """Sources (speakers, time) from each speaker's `recordings`. The last turn starts within `seconds`."""
    sources = np.zeros((len(recordings), round((seconds + MONOLOGUE_SECONDS) * SAMPLE_RATE)), np.float32)
    gains = 0.05 * 10 ** (rng.uniform(-3, 3, len(recordings)) / 20)
    start = speaker = last_end = 0
    while start < seconds * SAMPLE_RATE:
        speaker = (speaker + int(rng.integers(1, len(recordings)))) % len(recordings)
        length = round(SAMPLE_RATE * (MONOLOGUE_SECONDS if rng.random() < 0.04 else rng.uniform(1.5, 8)))
        end = start + length
        sources[speaker, start:end] = _draw_speech(recordings[speaker], length, rng) * gains[speaker]
        draw = rng.random()
        gap_seconds = 10 if draw < 0.05 else -rng.uniform(0.3, 2) if draw < 0.45 else rng.uniform(0.1, 1)
        # At most two speakers overlap, and nobody interrupts within the first half second of a turn.
        start = max(end + round(gap_seconds * SAMPLE_RATE), last_end, start + SAMPLE_RATE // 2)
        last_end = max(last_end, end)
    return sources[:, :last_end]


def apply_telephone_band(sources: np.ndarray) -> np.ndarray:
    band_pass = butter(6, (250, 3500), "band", fs=SAMPLE_RATE, output="sos")
    return (sosfilt(band_pass, sources) * (sources != 0)).astype(np.float32)


def generate_conversations(
    speakers: Entries, sexes: Mapping[str, str], speaker_count: int, seconds: float, count: int
) -> Iterator[np.ndarray]:
    """Each conversation's sources. Those at even indices have speakers of one sex, and the others of both."""
    if unlisted := speakers.keys() - sexes.keys():
        raise DptsepError(f"the list of sexes has no line for speaker {min(unlisted)!r}")
    counts = [sum(sexes[name] == sex for name in speakers) for sex in "FM"]
    if max(counts) < speaker_count or (count > 1 and not min(counts)):
        raise DptsepError(
            f"expected both sexes and {speaker_count} speakers of one; found {counts[0]} F and {counts[1]} M"
        )
    for index in range(count):
        rng, sex_count = np.random.default_rng([speaker_count, index]), 1 + index % 2
        names: list[str] = []
        while len({sexes[name] for name in names}) != sex_count:
            names = rng.choice(list(speakers), speaker_count, replace=False).tolist()
        yield simulate_conversation([speakers[name] for name in names], seconds, rng)


def derive_turns(sources: np.ndarray) -> list[Segment]:
    """Where each clean source has speech, including its short pauses."""
    frames, turns = split_frames(sources, SAMPLE_RATE), []
    for speaker, power in enumerate(np.square(frames).mean(2)):
        if not power.any():
            continue
        is_active = power > MIN_RELATIVE_POWER * power[power > 0].mean()
        edges = np.flatnonzero(np.diff(is_active, prepend=False, append=False))
        starts, ends = (edges * frames.shape[2] / SAMPLE_RATE).reshape(-1, 2).T
        is_pause = starts[1:] - ends[:-1] >= MIN_PAUSE_SECONDS
        spans = zip(starts[np.r_[True, is_pause]].tolist(), ends[np.r_[is_pause, True]].tolist())
        turns += [Segment(start, end, str(speaker)) for start, end in spans]
    return turns
