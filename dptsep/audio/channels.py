"""From any number of channels to one, without a DC offset."""

import numpy as np

from dptsep.audio.blocks import Queue

CANCELLATION_THRESHOLD = -0.7  # twice the covariance over the summed powers: -1 if two signals cancel
CHUNK_SECONDS = 0.25
POLARITY_MEMORY_SECONDS = 0.1
OFFSET_MEMORY_SECONDS = 2.0
WEIGHT_FADE_SECONDS = 0.01


def update_polarities(polarities: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Invert each channel that cancels the sum of those before it. The others keep their polarity."""
    updated = np.zeros(len(polarities))
    for channel, polarity in enumerate(polarities):
        total_power = updated @ covariance @ updated + covariance[channel, channel]
        cancels = 2 * polarity * (updated @ covariance[channel]) < CANCELLATION_THRESHOLD * total_power
        updated[channel] = -polarity if cancels else polarity
    return updated


def compute_channel_gains(covariance: np.ndarray) -> np.ndarray:
    """The mean of stereo. With more channels, the mean of those that carry the same signal.

    So the dialogue of a 5.1 stream, which is in one channel, keeps its level.
    """
    if len(covariance) <= 2:
        return np.full(len(covariance), 1 / len(covariance))
    power = np.diag(covariance)
    # A weak copy of a signal counts as a fraction of a channel.
    shared = np.abs(covariance) / (np.maximum.outer(power, power) + 1e-300)
    correlation = np.abs(covariance) / (np.sqrt(np.outer(power, power)) + 1e-300)
    return 1 / np.maximum((shared * correlation).sum(1), 1)


class Downmixer:
    """Chooses the channels' weights for each chunk, from that chunk and those before it."""

    def __init__(self, sample_rate: int, channel_count: int, chunk_length: int, remove_offset: bool) -> None:
        self.sample_rate, self.chunk_length, self.remove_offset = sample_rate, chunk_length, remove_offset
        self.queue = Queue(channel_count)
        self.total_covariance = np.zeros((channel_count, channel_count))
        self.recent_covariance = np.zeros((channel_count, channel_count))
        self.polarities = np.ones(channel_count)
        self.weights = np.full(channel_count, 1 / channel_count)
        self.offsets = np.zeros(channel_count)
        self.position = 0

    def push(self, block: np.ndarray, is_final: bool) -> tuple[np.ndarray, np.ndarray]:
        """(channels, time) -> the downmix without its DC offset, and that offset: (n,) each."""
        samples = self.queue.regroup(block, self.chunk_length, is_final)
        downmix, dc_offset = np.empty((2, samples.shape[1]), np.float32)
        for start in range(0, samples.shape[1], self.chunk_length):
            span = slice(start, start + self.chunk_length)
            downmix[span], dc_offset[span] = self._mix_chunk(samples[:, span])
        return downmix, dc_offset

    def _mix_chunk(self, chunk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        length, old_weights, old_offsets = chunk.shape[1], self.weights, self.offsets
        if len(chunk) > 1:
            self._update_weights(chunk)
        if self.remove_offset:
            self._update_offsets(chunk)
        if not self.position:
            old_weights, old_offsets = self.weights, self.offsets
        self.position += length

        # Both move to their new values gradually, so that no change makes a click.
        steps = np.arange(1, length + 1)
        downmix = old_weights @ chunk
        dc_offset = old_weights @ old_offsets + steps / length * (old_weights @ (self.offsets - old_offsets))
        if (change := self.weights - old_weights).any():
            fade_in = np.minimum(steps / min(length, WEIGHT_FADE_SECONDS * self.sample_rate), 1)
            downmix += fade_in * (change @ chunk)
            dc_offset += fade_in * (change @ self.offsets)
        return downmix - dc_offset, dc_offset

    def _update_offsets(self, chunk: np.ndarray) -> None:
        if not chunk.any():  # Digital silence stays digital silence.
            self.offsets = np.zeros(len(chunk))
            return
        length = chunk.shape[1]
        step = length / min(self.position + length, OFFSET_MEMORY_SECONDS * self.sample_rate)
        self.offsets = self.offsets + step * (chunk.mean(1, dtype=np.float64) - self.offsets)

    def _update_weights(self, chunk: np.ndarray) -> None:
        centered = chunk - chunk.mean(1, keepdims=True, dtype=np.float64)
        covariance = centered @ centered.T
        # Each chunk counts the same, so that loud music does not outweigh the quieter speech after it.
        covariance /= np.trace(covariance) + 1e-300
        decay = np.exp(-chunk.shape[1] / (POLARITY_MEMORY_SECONDS * self.sample_rate))
        self.recent_covariance = decay * self.recent_covariance + covariance
        self.total_covariance += covariance
        self.polarities = update_polarities(self.polarities, self.recent_covariance)
        self.weights = self.polarities * compute_channel_gains(self.total_covariance)


def mix_down(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """A whole recording, with its DC offset: (time, channels) -> (time,)"""
    if samples.shape[1] == 1:
        return samples[:, 0]
    downmixer = Downmixer(
        sample_rate, samples.shape[1], round(CHUNK_SECONDS * sample_rate), remove_offset=False
    )
    return downmixer.push(samples.T, is_final=True)[0]
