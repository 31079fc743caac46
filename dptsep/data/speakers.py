"""Directories of speakers and of background recordings, and the level of their speech."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from dptsep.audio.finding import find_audio
from dptsep.audio.reader import Recording
from dptsep.errors import DptsepError

FRAME_SECONDS = 0.02  # over which activity is measured
MARGIN_FRAMES = 5  # of silence that are kept around speech
MAX_ENVELOPE_CORRELATION = 0.6  # between channels that hold different speakers

Entries = Mapping[str, Sequence[Path]]
"""The recordings of each speaker, noise or room, by name."""


def find_speakers(directories: Sequence[Path]) -> Entries:
    """The recordings of each subdirectory. Subdirectories of one name are one speaker."""
    speakers: dict[str, list[Path]] = {}
    for directory in directories:
        for path in find_audio(directory):
            if len(parts := path.relative_to(directory).parts) > 1:
                speakers.setdefault(parts[0], []).append(path)
    return speakers


def find_recordings(directories: Sequence[Path]) -> Entries:
    """One entry per recording."""
    entries: dict[str, list[Path]] = {}
    for directory in directories:
        if not (paths := find_audio(directory)):
            raise DptsepError(f"{directory}: no recordings found")
        entries |= {f"{len(entries) + index}-{path.name}": [path] for index, path in enumerate(paths)}
    return entries


def hash_listing(entries: Entries) -> str:
    """A digest of names and file sizes. Experiments store it, so it cannot change."""
    listing = [
        (name, [(path.name, path.stat().st_size) for path in paths]) for name, paths in entries.items()
    ]
    return hashlib.sha256(json.dumps(listing).encode()).hexdigest()[:16]


def split_frames(signal: np.ndarray, sample_rate: int) -> np.ndarray:
    """(..., time) -> (..., frames, frame_length), without the last partial frame."""
    frame_length = round(FRAME_SECONDS * sample_rate)
    frame_count = signal.shape[-1] // frame_length
    return signal[..., : frame_count * frame_length].reshape(*signal.shape[:-1], frame_count, frame_length)


def trim_and_level(signal: np.ndarray, sample_rate: int) -> np.ndarray:
    """Cut all but 0.1 s of the silence at both ends, and scale the active frames to an RMS of 1."""
    frames = split_frames(signal, sample_rate)
    power = frames.var(1)
    if not power.any():
        return signal[:0]
    active = np.flatnonzero(power > power.mean() / 30)
    kept = frames[max(active[0] - MARGIN_FRAMES, 0) : active[-1] + MARGIN_FRAMES + 1].ravel()
    return (kept - kept.mean()) / np.sqrt(power[active].mean())


def extract_channel_speech(channels: np.ndarray, sample_rate: int) -> list[np.ndarray]:
    """Each speaker's own speech in a recording with one speaker per channel, (channels, time).

    Long pauses are removed, and with them the crosstalk from the other channels.
    """
    frames = split_frames(channels, sample_rate)
    power = frames.var(2)
    if not power.any():
        return [channel[:0] for channel in channels]
    noise_power, speech_power = np.percentile(power, (10, 98), axis=1, keepdims=True)
    active = (power > np.maximum(speech_power / 100, 10 * noise_power)) & (power > power.max(0) / 10)
    margin = np.ones(2 * MARGIN_FRAMES + 1)
    kept = [np.convolve(row, margin)[MARGIN_FRAMES:-MARGIN_FRAMES] > 2 for row in active]
    return [trim_and_level(row[mask].ravel(), sample_rate) for row, mask in zip(frames, kept)]


def read_channels(path: Path, max_seconds: float | None = None) -> tuple[np.ndarray, int]:
    """(channels, time), and the sample rate."""
    with Recording(path) as recording:
        blocks = [np.zeros((0, recording.channels), np.float32), *recording.blocks(0, max_seconds, True)]
    return np.concatenate(blocks).T, recording.rate


def are_channels_separate(channels: np.ndarray) -> bool:
    """Whether the levels of (channels, time) vary independently. In stereo they rise and fall together."""
    envelopes = split_frames(channels, 16000).std(2)
    if len(envelopes) < 2 or not envelopes.size:
        return False
    centered = envelopes - envelopes.mean(1, keepdims=True)
    products = centered @ centered.T
    limits = MAX_ENVELOPE_CORRELATION * np.sqrt(np.outer(products.diagonal(), products.diagonal()))
    return bool((products <= limits)[np.triu_indices(len(products), 1)].all())


def has_separate_channels(paths: Sequence[Path]) -> bool:
    """Whether most of a few evenly spread recordings have sound on several channels, and a speaker each."""
    excerpts = [read_channels(path, 120)[0] for path in paths[:: len(paths) // 5 + 1]]
    votes = [bool(channels.any(1).sum() > 1) and are_channels_separate(channels) for channels in excerpts]
    return 2 * sum(votes) > len(votes)
