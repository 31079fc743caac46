"""Between a recording's channels and rate and the model's: the first and the last stage of every pipeline."""

from typing import NamedTuple

import numpy as np

from dptsep.audio.blocks import Queue, fit_length
from dptsep.audio.channels import CHUNK_SECONDS, Downmixer
from dptsep.audio.resample import create_resampler
from dptsep.models.config import ModelConfig
from dptsep.models.network import DPTNet
from dptsep.separate.highband import HighBandMasks, add_high_band

CAUSAL_CHUNK_SECONDS = 0.004
MASK_FRAME_SECONDS = 0.008


class MixtureBlock(NamedTuple):
    """The next samples of the downmixed input. The resampler makes `resampled` lag behind the others."""

    samples: np.ndarray
    """(time,), at the input's rate and without the DC offset."""
    dc_offset: np.ndarray
    """(time,)"""
    resampled: np.ndarray
    """(n,): `samples` at the model's rate."""


class InputConverter:
    """Downmixes and resamples."""

    def __init__(self, config: ModelConfig, sample_rate: int, channel_count: int) -> None:
        chunk_length = round((CAUSAL_CHUNK_SECONDS if config.causal else CHUNK_SECONDS) * sample_rate)
        self.downmixer = Downmixer(
            sample_rate, channel_count, chunk_length, remove_offset=not config.raw_input
        )
        self.resampler = create_resampler(sample_rate, config.sample_rate, 1, config.causal)
        self.latency = chunk_length / sample_rate + self.resampler.latency

    def push(self, block: np.ndarray, is_final: bool) -> MixtureBlock:
        """`block` is (channels, time)."""
        samples, dc_offset = self.downmixer.push(block, is_final)
        return MixtureBlock(samples, dc_offset, self.resampler(samples[None], is_final)[0])


class OutputConverter:
    """Brings tracks to the input's rate, length and bandwidth, and appends the residual if requested."""

    def __init__(self, model: DPTNet, sample_rate: int, track_count: int, residual: bool) -> None:
        config = model.config
        self.residual, self.row_count = residual, track_count + residual
        # A causal model's tracks arrive in whole hops, so frames of that length add no latency.
        mask_frame_length = (
            model.coder.hop if config.causal else round(MASK_FRAME_SECONDS * config.sample_rate)
        )
        has_high_band = sample_rate > config.sample_rate
        self.masks = HighBandMasks(track_count, mask_frame_length) if has_high_band else None
        self.resampler = create_resampler(
            config.sample_rate,
            sample_rate,
            2 * track_count + 1 if has_high_band else track_count,
            config.causal,
        )
        self.latency = self.resampler.latency
        if has_high_band and not config.causal:
            self.latency += mask_frame_length / config.sample_rate
        self.samples, self.dc_offset, self.resampled = Queue(), Queue(), Queue()

    def add_mixture(self, block: MixtureBlock) -> None:
        """The mixture waits here until its tracks are pushed."""
        self.samples.put(block.samples)
        self.dc_offset.put(block.dc_offset)
        self.resampled.put(block.resampled)

    def push(self, tracks: np.ndarray, is_final: bool) -> np.ndarray:
        """(tracks, time) at the model's rate -> (rows, n) at the input's."""
        if not tracks.size and not is_final:
            return np.zeros((self.row_count, 0), np.float32)
        resampled = self.resampled.take(tracks.shape[1])
        signals = self.resampler(
            self.masks.push(tracks, resampled, is_final) if self.masks else tracks, is_final
        )
        if is_final:  # Resampling twice can gain or lose a few samples.
            signals = fit_length(signals, self.samples.length)
        mixture, dc_offset = self.samples.take(signals.shape[1]), self.dc_offset.take(signals.shape[1])
        tracks = add_high_band(signals, mixture) if self.masks else signals
        return np.vstack([tracks, mixture + dc_offset - tracks.sum(0)]) if self.residual else tracks
