"""The half-second blocks in which a reference source has speech."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from dptsep.scoring.annotations import Segment, list_speakers

BLOCKS_PER_SECOND = 2
MIN_POWER_TO_PEAK = 1e-3  # Without turns, a block is active within 30 dB of its source's loudest block.
MIN_POWER_TO_SPEECH = 1e-2  # An active block is speech within 20 dB of the active blocks' 90th percentile.


def split_blocks(signals: np.ndarray, sample_rate: int) -> np.ndarray:
    """(n, time) -> (n, blocks, block_length). An incomplete last block is dropped."""
    block_length = sample_rate // BLOCKS_PER_SECOND
    block_count = signals.shape[1] // block_length
    return signals[:, : block_count * block_length].reshape(len(signals), block_count, block_length)


def rasterize_turns(turns: Sequence[Segment], length: int, sample_rate: int) -> np.ndarray:
    """A mask (speakers, length), in the order of `list_speakers`."""
    speakers = list_speakers(turns)
    is_speaking = np.zeros((len(speakers), length), bool)
    for turn in turns:
        start, end = round(turn.start * sample_rate), round(turn.end * sample_rate)
        is_speaking[speakers.index(turn.speaker), start:end] = True
    return is_speaking


def _find_turn_blocks(turns: Sequence[Segment], power: np.ndarray, sample_rate: int) -> np.ndarray:
    """The blocks that a speaker's turns cover by more than half, ordered as the sources in `power`."""
    is_speaking = rasterize_turns(turns, power.shape[1] * (sample_rate // BLOCKS_PER_SECOND), sample_rate)
    is_active = split_blocks(is_speaking, sample_rate).mean(2) > 0.5
    energy_fractions = (power / (power.sum(1, keepdims=True) + 1e-30)) @ is_active.T
    return is_active[linear_sum_assignment(energy_fractions, maximize=True)[1]]


def find_speech_blocks(sources: np.ndarray, sample_rate: int, turns: Sequence[Segment] = ()) -> np.ndarray:
    """(sources, time) -> a mask (sources, blocks). `turns` count if they have one speaker per source."""
    power = np.square(split_blocks(sources, sample_rate)).mean(2)
    if len(list_speakers(turns)) == len(sources):
        is_speech = _find_turn_blocks(turns, power, sample_rate)
    else:
        is_speech = power > MIN_POWER_TO_PEAK * power.max(1, keepdims=True, initial=0)
    for mask, source_power in zip(is_speech, power):
        if mask.any():
            mask &= source_power > MIN_POWER_TO_SPEECH * np.percentile(source_power[mask], 90)
    return is_speech
