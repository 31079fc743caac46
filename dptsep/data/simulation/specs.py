"""Mixture specs: every random choice of a mixture, as small arrays of static shape."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from random import Random
from typing import Any, NamedTuple

import numpy as np

from dptsep.data.simulation.activity import Turn, sample_turns
from dptsep.data.simulation.config import ACTIVITY_PATTERNS, BACKGROUNDS, ROOM_KINDS, MixingConfig
from dptsep.data.simulation.rooms import RirTable
from dptsep.data.simulation.speaker_sampler import SpeakerSampler
from dptsep.data.simulation.store import AudioStore

BLOCK_LENGTH = 64  # output samples that are read from one position
MAX_STRIDE = 104  # input samples per block, so the highest speed is 1.6
FADE_BLOCKS = 3
BABBLE_SPEAKERS, MAX_BABBLE_GAIN = 8, 0.3
BACKGROUND_SPEEDS, BACKGROUND_TILT_DB = (0.7, 1.4), 9.0
MUSIC_GAIN_DB = 6.0  # over noise, since hold music is as loud as speech
MOVE_LEVEL_DB = 12.0
TELEPHONE_PROBABILITY = 0.6  # among narrowband mixtures; the others are plain 8 kHz input

Array = Any
"""A NumPy array in the spec of one mixture, and a tensor with a leading batch axis after collation."""


class Playback(NamedTuple):
    """What to read from one audio store, for several rows of output."""

    positions: Array
    """(rows, blocks): where each block starts in the store."""
    gains: Array
    """(rows, blocks + 1): the gain at each block boundary."""
    strides: Array
    """(rows,): input samples per block."""


class MixtureSpec(NamedTuple):
    """The signals of a mixture are its sources, then its background."""

    playbacks: dict[str, Playback]
    labels: Array
    """(speakers,): a class for each speaker and base speed."""
    equalizers: Array
    """(signals, 4): slope and ripple in dB, and the ripple's frequency and phase."""
    channel: Array
    """(5,): the cutoff in Hz; then the telephone band's two edges in Hz, and their two orders."""
    rirs: Array
    """(signals + 1,): rows of the RIR table. The last is the first source's after it has moved."""
    move_sample: Array
    silent_samples: Array
    """The length of the leading digital silence."""
    gain: Array


def to_gain(decibels: float) -> float:
    return 10 ** (decibels / 20)


class SpecSampler:
    """The spec of mixture `index` depends only on `seed` and `index`."""

    def __init__(
        self,
        config: MixingConfig,
        stores: Mapping[str, AudioStore],
        rirs: RirTable,
        *,
        sample_rate: int,
        speaker_count: int,
        length: int,
        seed: int,
        base_speeds: Sequence[float] = (1.0,),
    ) -> None:
        """`stores` has `speech`, and those of `noise`, `music`, `babble` and `coded` that `config` uses."""
        self.config, self.stores, self.rirs, self.seed = config, stores, rirs, seed
        self.sample_rate, self.speaker_count, self.length = sample_rate, speaker_count, length
        self.base_speeds = base_speeds
        # The lead-in absorbs the FFT's wrap-around, and lets a room reverberate from the first sample on.
        self.fft_size = -(-(length + max(rirs.responses.shape[1], 256)) // 4096) * 4096
        self.block_count = self.fft_size // BLOCK_LENGTH
        self.speakers = SpeakerSampler(stores["speech"], config, speaker_count)
        self.cumulative_weights = {name: np.sqrt(store.lengths).cumsum() for name, store in stores.items()}

    def __call__(self, index: int) -> MixtureSpec:
        config, rng = self.config, Random(f"{self.seed} {index}")
        playbacks = {name: self._allocate_playback(name) for name in self.stores}
        pattern, background = self._choose(rng, ACTIVITY_PATTERNS), self._choose(rng, BACKGROUNDS)
        labels = self._add_sources(rng, playbacks, pattern)
        if pattern == "nobody" and background in (None, "babble"):
            background = rng.choice([name for name in ("noise", "music") if name in self.stores] or [""])
        if background:
            self._add_background(rng, background, playbacks[background])

        rirs = self.rirs.sample_rows(rng, self._choose(rng, ROOM_KINDS), self.speaker_count + 2)
        move_sample = self.fft_size
        if rng.random() < config.moving:
            move_sample -= int(rng.uniform(0.1, 0.9) * self.length)
            gain = to_gain(rng.uniform(-MOVE_LEVEL_DB, MOVE_LEVEL_DB / 2))
            for name in playbacks.keys() & {"speech", "coded"}:
                playbacks[name].gains[0, move_sample // BLOCK_LENGTH :] *= gain
            if rng.random() < 0.3:  # between a close microphone and the room
                rirs[rng.choice([0, -1])] = RirTable.IDENTITY
        silent_fraction = rng.uniform(0.05, 0.7) * (rng.random() < config.leading_silence)
        tilts_db = [config.tilt_db] * self.speaker_count + [BACKGROUND_TILT_DB * (background != "babble")]
        return MixtureSpec(
            playbacks,
            np.array(labels),
            np.array([sample_equalizer(rng, tilt_db) for tilt_db in tilts_db], np.float32),
            np.array(sample_channel(rng, rng.random() < config.narrowband), np.float32),
            np.array(rirs),
            np.array(move_sample),
            np.array(int(silent_fraction * self.length)),
            np.array(to_gain(rng.uniform(-36, -20)), np.float32),
        )

    def _choose(self, rng: Random, keys: Iterable[str]) -> str | None:
        """One of mutually exclusive config keys by its probability, or None with what remains."""
        remaining = rng.random()
        return next((key for key in keys if (remaining := remaining - getattr(self.config, key)) < 0), None)

    def _allocate_playback(self, name: str) -> Playback:
        rows = {"noise": 1, "music": 1, "babble": BABBLE_SPEAKERS}.get(name, self.speaker_count)
        return Playback(
            np.zeros((rows, self.block_count), int),
            np.zeros((rows, self.block_count + 1), np.float32),
            np.full(rows, BLOCK_LENGTH),
        )

    def _add_sources(self, rng: Random, playbacks: dict[str, Playback], pattern: str | None) -> list[int]:
        """Returns the labels."""
        config, name = self.config, "coded" if rng.random() < self.config.codec else "speech"
        store, playback = self.stores[name], playbacks[name]
        speakers, speech_count = self.speakers(rng), len(self.stores["speech"])
        first_entry = rng.randrange(len(store) // speech_count) * speech_count  # of a codec
        entries = [first_entry + speaker for speaker in speakers]
        speed_indices = [rng.randrange(len(self.base_speeds)) for _ in speakers]
        speeds = [self.base_speeds[index] + rng.uniform(-1, 1) * config.speed for index in speed_indices]
        playback.strides[:] = [min(round(speed * BLOCK_LENGTH), MAX_STRIDE) for speed in speeds]
        input_rates = (playback.strides * self.sample_rate / BLOCK_LENGTH).tolist()

        def snap(row: int, offset: float) -> float:
            rate = input_rates[row]
            return store.snap_to_pause(entries[row], round(offset * rate), self.sample_rate // 2) / rate

        offsets = [rng.randrange(store.lengths[entry]) / rate for entry, rate in zip(entries, input_rates)]
        levels_db = [rng.uniform(-0.5, 0.5) * config.level_db for _ in speakers]
        for turn in sample_turns(rng, pattern, offsets, self.length / self.sample_rate, snap):
            self._add_turn(store, playback, entries[turn.speaker], turn, levels_db[turn.speaker])
        return [speaker * len(self.base_speeds) + index for speaker, index in zip(speakers, speed_indices)]

    def _add_background(self, rng: Random, name: str, playback: Playback) -> None:
        store, weights = self.stores[name], self.cumulative_weights[name]
        level_db = MUSIC_GAIN_DB * (name == "music") - rng.uniform(*self.config.noise_snr_db)
        if name == "babble":
            level_db = 20 * math.log10(min(to_gain(level_db), MAX_BABBLE_GAIN) / BABBLE_SPEAKERS**0.5)
        else:
            playback.strides[:] = round(rng.uniform(*BACKGROUND_SPEEDS) * BLOCK_LENGTH)
        for row in range(len(playback.strides)):
            entry = int(weights.searchsorted(rng.random() * weights[-1]))
            offset = 2 * rng.randrange(store.lengths[entry]) / self.sample_rate
            self._add_turn(store, playback, entry, Turn(row, -math.inf, math.inf, offset), level_db)

    def _add_turn(
        self, store: AudioStore, playback: Playback, entry: int, turn: Turn, level_db: float
    ) -> None:
        row, stride = turn.speaker, int(playback.strides[turn.speaker])
        lead_in, blocks_per_second = self.fft_size - self.length, self.sample_rate / BLOCK_LENGTH
        start, end = (lead_in / BLOCK_LENGTH + time * blocks_per_second for time in (turn.start, turn.end))
        first, last = round(min(max(start, 0), self.block_count)), round(min(max(end, 0), self.block_count))
        boundaries = np.arange(first, last + 1)
        elapsed = boundaries[:-1] - (round(start) if math.isfinite(start) else 0)
        offsets = round(turn.offset * blocks_per_second * stride) + elapsed * stride
        playback.positions[row, first:last] = store.starts[entry] + offsets % store.lengths[entry]
        envelope = np.minimum(np.minimum(boundaries - first, end - boundaries).clip(0) / FADE_BLOCKS, 1)
        playback.gains[row, first : last + 1] = envelope * to_gain(level_db + turn.gain_db)


def sample_equalizer(rng: Random, tilt_db: float) -> list[float]:
    """A slope and a slow ripple, as from another microphone."""
    uniform = partial(rng.uniform, -1, 1)
    return [0.6 * tilt_db * uniform(), tilt_db * uniform(), 2.5 + 1.5 * uniform(), math.pi * uniform()]


def sample_channel(rng: Random, is_narrowband: bool) -> list[float]:
    """A narrowband channel ends at 4 kHz. A telephone also attenuates both ends of that band."""
    cutoff = 3850 if is_narrowband else math.inf
    if is_narrowband and rng.random() < TELEPHONE_PROBABILITY:
        return [cutoff, rng.uniform(120, 400), rng.uniform(3100, 3800), rng.uniform(2, 8), rng.uniform(4, 30)]
    return [cutoff, 0, math.inf, 1, 1]
