"""Rendering a batch of mixture specs, with static shapes and no synchronization with the host."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from dptsep.data.simulation.specs import BLOCK_LENGTH, MAX_STRIDE, MixtureSpec, Playback, SpecSampler
from dptsep.data.simulation.store import FULL_SCALE

FILTER_RADIUS = 12  # input samples on each side of an output sample
READ_LENGTH = MAX_STRIDE + 2 * FILTER_RADIUS
MOVE_SECONDS = 0.1


class RenderedBatch(NamedTuple):
    sources: Tensor
    """(batch, speakers, time), with their reverberation."""
    background: Tensor
    """(batch, time)"""
    labels: Tensor
    """(batch, speakers)"""


def build_resampling_filters() -> Tensor:
    """For each stride, the windowed sincs that resample one block: (strides, READ_LENGTH, BLOCK_LENGTH)"""
    speeds = torch.arange(MAX_STRIDE + 1.0)[:, None, None] / BLOCK_LENGTH
    distances = torch.arange(READ_LENGTH)[:, None] - FILTER_RADIUS - speeds * torch.arange(BLOCK_LENGTH)
    cutoffs = 1 / speeds.clamp(min=1)
    window = torch.cos(math.pi / 2 * (distances / FILTER_RADIUS).clamp(-1, 1)).square()
    return cutoffs * torch.sinc(cutoffs * distances) * window / FULL_SCALE


def compute_equalizer_gains(parameters: Tensor, frequencies: Tensor) -> Tensor:
    """(..., 4), (bins,) -> (..., bins)"""
    slope, depth, rate, phase = parameters.unsqueeze(-1).unbind(-2)
    octaves = torch.log2(frequencies / 500 + 0.2)
    return torch.exp((slope * octaves + depth * torch.sin(rate * octaves + phase)) * (math.log(10) / 20))


def compute_channel_gains(parameters: Tensor, frequencies: Tensor) -> Tensor:
    """(..., 5), (bins,) -> (..., bins)"""
    cutoff, low, high, low_order, high_order = parameters.unsqueeze(-1).unbind(-2)
    frequencies = frequencies.clamp(min=1)
    attenuation = 1 + (low / frequencies) ** (2 * low_order) + (frequencies / high) ** (2 * high_order)
    return torch.sigmoid((cutoff - frequencies) / 30) * attenuation.rsqrt()


class Renderer:
    def __init__(self, sampler: SpecSampler, device: torch.device) -> None:
        self.device, self.length, self.fft_size = device, sampler.length, sampler.fft_size
        unique = {store.directory: store for store in sampler.stores.values()}
        loaded = {directory: store.load_samples(device) for directory, store in unique.items()}
        self.samples = {name: loaded[store.directory] for name, store in sampler.stores.items()}
        self.rirs = torch.from_numpy(sampler.rirs.responses).to(device)
        self.filters = build_resampling_filters().to(device)
        self.frequencies = torch.fft.rfftfreq(self.fft_size, 1 / sampler.sample_rate).to(device)
        self.sample_indices = torch.arange(self.fft_size, device=device)
        self.move_length = MOVE_SECONDS * sampler.sample_rate if sampler.config.moving else 0

    def __call__(self, specs: MixtureSpec) -> RenderedBatch:
        """`specs` are collated, on the host."""
        played = {
            name: self._play(self.samples[name], playback) for name, playback in specs.playbacks.items()
        }
        labels, equalizers, channel, rirs, move_sample, silent_samples, gain = map(self._upload, specs[1:])
        sources = played.pop("speech") + played.pop("coded", 0)
        background = sum((rows.sum(1, keepdim=True) for rows in played.values()), 0 * sources[:, :1])
        spectra = self._reverberate(torch.cat([sources, background], 1), rirs, move_sample)

        gains = compute_equalizer_gains(equalizers, self.frequencies)
        # The background keeps its level, and so its SNR, through its strong equalization.
        power = torch.view_as_real(spectra[:, -1]).square().sum(-1) + 1e-20
        gains[:, -1] *= (power.sum(1) / (power * gains[:, -1].square()).sum(1)).sqrt()[:, None]
        gains *= (compute_channel_gains(channel, self.frequencies) * gain[:, None])[:, None]
        signals = torch.fft.irfft(spectra * gains, self.fft_size)[..., -self.length :]
        signals = signals * (self.sample_indices[: self.length] >= silent_samples[:, None, None])
        return RenderedBatch(signals[:, :-1], signals[:, -1], labels)

    def _upload(self, tensor: Tensor) -> Tensor:
        if self.device.type == "cuda" and tensor.is_cpu:  # Only a copy from pinned memory is asynchronous.
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def _play(self, samples: Tensor, playback: Playback) -> Tensor:
        """Read, resample and gate: -> (batch, rows, fft_size)"""
        positions = playback.positions if samples.is_cpu else self._upload(playback.positions)
        positions = (positions.flatten() - FILTER_RADIUS).clamp(min=0)
        blocks = self._upload(samples.unfold(0, READ_LENGTH, 1)[positions])
        blocks = (
            blocks.unflatten(0, playback.positions.shape).float()
            @ self.filters[self._upload(playback.strides)]
        )
        gains, ramp = (
            self._upload(playback.gains)[..., None],
            self.sample_indices[:BLOCK_LENGTH] / BLOCK_LENGTH,
        )
        return (blocks * torch.lerp(gains[:, :, :-1], gains[:, :, 1:], ramp)).flatten(2)

    def _reverberate(self, signals: Tensor, rirs: Tensor, move_sample: Tensor) -> Tensor:
        """(batch, signals, fft_size) -> spectra (batch, signals, bins)"""
        if len(self.rirs) == 1:
            return torch.fft.rfft(signals)
        if not self.move_length:
            return torch.fft.rfft(signals) * torch.fft.rfft(self.rirs[rirs[:, :-1]], self.fft_size)
        moved = signals[:, 0] * ((self.sample_indices - move_sample[:, None]) / self.move_length).clamp(0, 1)
        signals[:, 0] -= moved
        spectra = torch.fft.rfft(torch.cat([signals, moved[:, None]], 1))
        spectra *= torch.fft.rfft(self.rirs[rirs], self.fft_size)
        spectra[:, 0] += spectra[:, -1]
        return spectra[:, :-1]
