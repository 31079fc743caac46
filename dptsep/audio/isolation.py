"""Finding the channels that hold different sources, as the two sides of a call do.

Two different voices rarely share a time-frequency bin, so each such channel has much of its energy in bins
where it is far above the other. Panned sources and spaced microphones differ much less, or only one way.
"""

from collections.abc import Iterable

import numpy as np

from dptsep.audio.blocks import Queue

FRAME_SECONDS = 0.032
BAND_HZ = (100, 4000)
DOMINANCE_DB = 20
MIN_DOMINANT_FRACTION = 0.4
SILENT_CHANNEL_DB = -60  # relative to the loudest channel


def find_isolated_groups(
    blocks: Iterable[np.ndarray], channel_count: int, sample_rate: int
) -> list[list[int]]:
    """The indices of the channels that share a source, for each source. `blocks` are (channels, time)."""
    dominant_energy, energy = _measure_dominance(blocks, channel_count, sample_rate)
    is_dominant = dominant_energy > MIN_DOMINANT_FRACTION * energy[:, None]
    is_isolated = is_dominant & is_dominant.T
    groups: list[list[int]] = []
    for channel in np.flatnonzero(energy > energy.max() * 10 ** (SILENT_CHANNEL_DB / 10)).tolist():
        linked = [group for group in groups if not is_isolated[channel, group].all()]
        groups = [group for group in groups if group not in linked]
        groups.append(sorted([channel, *(index for group in linked for index in group)]))
    return sorted(groups)


def _measure_dominance(
    blocks: Iterable[np.ndarray], channel_count: int, sample_rate: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's energy in the bins where it dominates each other channel, and in all bins."""
    frame_length = 2 ** round(np.log2(FRAME_SECONDS * sample_rate))
    bins = slice(*(round(frequency * frame_length / sample_rate) for frequency in BAND_HZ))
    queue, window = Queue(channel_count), np.hanning(frame_length).astype(np.float32)
    dominant_energy, energy = np.zeros((channel_count, channel_count)), np.zeros(channel_count)
    for block in blocks:
        frames = queue.regroup(block, frame_length, is_final=False).reshape(channel_count, -1, frame_length)
        magnitudes = np.abs(np.fft.rfft(frames * window)[..., bins]).reshape(channel_count, -1)
        power = np.square(magnitudes, dtype=np.float64)
        energy += power.sum(1)
        for channel, own_power in enumerate(power):
            dominant_energy[channel] += (own_power > power * 10 ** (DOMINANCE_DB / 10)) @ own_power
    return dominant_energy, energy
