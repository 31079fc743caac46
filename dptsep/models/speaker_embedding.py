"""A speaker embedding with one vector per 40 ms. A span's embedding is the direction of their sum."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from dptsep.models.blocks import Path
from dptsep.models.layers import Context, Site
from dptsep.models.layers.feedforward import SwiGLUConfig
from dptsep.models.norms import NormConfig
from dptsep.utils.settings import Settings

SAMPLE_RATE, FFT_SIZE, HOP_LENGTH, MEL_COUNT = 16000, 512, 320, 96
FRAME_LENGTH = 2 * HOP_LENGTH  # samples per output frame
INPUT_RMS = 0.05  # of active speech; training covers 16 dB below it to 8 dB above


class SimilarityThresholds(Settings):
    """How clustering reads this model's cosine similarities."""

    same_speaker: float = Field(0.66, gt=0, lt=1)
    """Two clusters that are more similar are one speaker."""
    identical: float = Field(0.9, gt=0)
    """The same, where joining them leaves fewer speakers than the user stated."""
    enrolled_speaker: float = Field(0.8, gt=0, lt=1)
    """A speaker who is more similar to an enrolled sample gets its name."""
    noise_seconds: float = Field(1.2, ge=0)
    """The duration of speech at which half of an embedding's power is the speaker's, and half is noise."""


class SpeakerEmbeddingConfig(Settings):
    width: int = Field(128, ge=1, le=4096)
    layers: int = Field(6, ge=1, le=32)
    embedding_size: int = Field(96, ge=1, le=1024)
    thresholds: SimilarityThresholds = SimilarityThresholds()


class FrameEmbeddings(NamedTuple):
    vectors: Tensor
    """(batch, frames, embedding_size). The norm of a vector is its weight in a sum."""
    speech_logits: Tensor
    """(batch, frames): positive for speech, negative for silence, noise, music and tones."""


def build_mel_filters() -> Tensor:
    """Triangular filters from 50 to 7600 Hz: (bins, MEL_COUNT)"""
    mels = torch.log1p(torch.linspace(0, SAMPLE_RATE / 2, FFT_SIZE // 2 + 1) / 1400)
    low, high = torch.log1p(torch.tensor([50, 7600]) / 1400).tolist()
    centers = torch.linspace(low, high, MEL_COUNT)
    return (1 - (mels[:, None] - centers).abs() / (centers[1] - centers[0])).clamp(min=0)


class SpeakerEmbedding(nn.Module):
    """Gated convolutions over log-mel features. Each layer adds one frame of context on each side."""

    is_local = True
    """A frame's vector depends only on its neighbors, so unrelated sounds can be joined into one input."""
    window: Tensor
    mel_filters: Tensor

    def __init__(self, config: SpeakerEmbeddingConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.register_buffer("window", torch.hann_window(FFT_SIZE).sqrt(), persistent=False)
        self.register_buffer("mel_filters", build_mel_filters(), persistent=False)
        self.embed = nn.Linear(2 * MEL_COUNT + 1, width)
        layers = [SwiGLUConfig(name="swiglu", hidden=width)] * config.layers
        self.blocks = Path(layers, Site(width), NormConfig(), dropout=0)
        self.norm = nn.LayerNorm(width)
        self.output = nn.Linear(width, config.embedding_size + 2)

    def compute_features(self, signal: Tensor) -> Tensor:
        """(batch, time) -> (batch, frames, features), in fp32: two normalized spectra, then their level."""
        margin = (FFT_SIZE - HOP_LENGTH) // 2
        padded = F.pad(signal, (margin, margin + -signal.shape[1] % FRAME_LENGTH))
        with torch.autocast(signal.device.type, enabled=False):
            spectrum = torch.fft.rfft(padded.unfold(1, FFT_SIZE, HOP_LENGTH) * self.window)
            mels = (spectrum.real.square() + spectrum.imag.square()) @ self.mel_filters
        mels = mels.unflatten(1, (-1, 2)).flatten(2)
        level = mels.mean(-1, keepdim=True) + 1e-7
        return torch.cat([(mels / level + 1e-4).log() / 3 + 1, level.log() / 4], -1)

    def embed_features(self, features: Tensor) -> FrameEmbeddings:
        hidden = self.blocks(self.embed(features).float()[None], Context())[0]
        outputs = self.output(self.norm(hidden)).float()
        # A frame's weight rises with the fourth root of its power, unless the gate closes.
        weights = features[..., -1:].exp() * outputs[..., 1:2].sigmoid()
        return FrameEmbeddings(outputs[..., 2:] * weights, outputs[..., 0])

    def forward(self, signal: Tensor) -> FrameEmbeddings:
        """(batch, time) at SAMPLE_RATE and about INPUT_RMS -> ceil(time / FRAME_LENGTH) frames"""
        return self.embed_features(self.compute_features(signal))

    def compute_outputs(self, signal: Tensor) -> Tensor:
        """(batch, frames, 1 + embedding_size): the speech probability, then the vector."""
        vectors, speech_logits = self(signal)
        return torch.cat([speech_logits.sigmoid()[..., None], vectors], -1)
