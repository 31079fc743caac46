"""The spectral front end: a chunk is one STFT frame, and its positions are bands of bins."""

from typing import Annotated, ClassVar, Self

import torch
import torch.nn.functional as F
from pydantic import Field, model_validator
from torch import Tensor, nn

from dptsep.models.coder import Coder, EncoderConfig
from dptsep.models.kernels import Linear
from dptsep.models.state import State, neighbours, with_past
from dptsep.models.stft import Stft, multiply, turn

FEATURES = 5  # per bin: the log magnitude, and two phase turns as cosine and sine
MARGIN = 2  # bins that a band sees beyond each of its edges
LEVEL_FRAMES = 256  # how far back a causal model looks to know the input's level

Count = Annotated[int, Field(ge=1, le=1024)]


class BandsConfig(EncoderConfig):
    streams: ClassVar[bool] = True
    window: int = Field(512, ge=8, le=8192, multiple_of=2)
    bands: tuple[tuple[Count, Count], ...] = Field(((24, 3), (4, 14), (4, 32)), max_length=32)
    """(how many bands, bins in each), from low to high."""
    hidden: int = Field(128, ge=1, le=16384)

    @model_validator(mode="after")
    def _cover_the_spectrum(self) -> Self:
        if (bins := sum(count * size for count, size in self.bands)) != self.window // 2:
            raise ValueError(f"the bands hold {bins} bins, but half the window is {self.window // 2}")
        return self

    def weights(self, width: int, speakers: int) -> int:
        bins = sum(size + 2 * MARGIN for _, size in self.bands)
        return bins * (3 * FEATURES * width + 2 * speakers * self.hidden) + width * (
            self.hidden + self.window
        )

    def build(self, width: int, speakers: int, causal: bool) -> "Bands":
        return Bands(self, width, speakers, causal)


class Bands(Coder):
    """Encoder, head and decoder. Bands of one size share their weights, and masks are complex."""

    signs: Tensor
    memory: Tensor

    def __init__(self, config: BandsConfig, width: int, speakers: int, causal: bool) -> None:
        super().__init__()
        self.groups, self.speakers, self.causal = config.bands, speakers, causal
        self.stft = Stft(config.window)
        self.hop = self.delay = self.stft.hop
        self.embed = nn.ModuleList(
            Linear(3 * FEATURES * (size + 2 * MARGIN), width, bias=False) for _, size in self.groups
        )
        self.position = nn.Parameter(0.2 * torch.randn(sum(count for count, _ in self.groups), width))
        self.head = nn.Sequential(nn.LayerNorm(width), Linear(width, config.hidden), nn.SiLU())
        self.masks = nn.ModuleList(Linear(config.hidden, speakers * size * 2) for _, size in self.groups)
        # Over half a window, a steady tone in an odd bin turns by half a circle.
        self.register_buffer("signs", 1.0 - 2 * (torch.arange(self.hop + 1)[:, None] % 2), persistent=False)
        self.register_buffer("memory", torch.linspace(-4, 0, LEVEL_FRAMES).softmax(0), persistent=False)

    def encode(self, mixture: Tensor, state: State | None) -> tuple[Tensor, Tensor]:
        """(batch, time) -> spectrum (batch, frames, bins, 2), grid (batch, frames, bands, width)"""
        spectrum = self.stft.analyse(mixture, state)
        features = F.pad(self._features(spectrum, state), (0, 0, MARGIN, MARGIN))
        tokens, start = [], 0
        for (count, size), embed in zip(self.groups, self.embed):
            bins = features[:, :, start : start + count * size + 2 * MARGIN]
            bands = bins.unfold(2, size + 2 * MARGIN, size).flatten(3)
            tokens.append(embed(neighbours(bands, self.causal, state, embed)))
            start += count * size
        return spectrum, torch.cat(tokens, 2) + self.position

    def decode(self, spectrum: Tensor, grid: Tensor, state: State | None) -> Tensor:
        """Mask the spectrum by what the blocks made of the grid: -> (batch, speakers, time)"""
        groups = self.head(grid).split([count for count, _ in self.groups], 2)
        parts = [
            project(group.contiguous()).unflatten(-1, (self.speakers, -1, 2)).transpose(2, 3).flatten(3, 4)
            for project, group in zip(self.masks, groups)
        ]
        masks = torch.cat([*parts, parts[-1][..., -1:, :]], 3).float()  # The top bin has its neighbour's.
        spectrum = spectrum.unsqueeze(2)
        return self.stft.synthesise(multiply(masks, spectrum) + spectrum / self.speakers, state)

    def _features(self, spectrum: Tensor, state: State | None) -> Tensor:
        """(batch, frames, bins, 2) -> (batch, frames, bins, FEATURES), the same at any input level."""
        power = spectrum.square().sum(-1, keepdim=True)
        level = self._level(power.mean((2, 3)), state)[..., None, None] + 1e-20
        relative = power / level + 1e-6
        phase = spectrum * (relative * level).rsqrt()
        since_last_frame = turn(phase, with_past(phase, 1, state, (self, "phase"))[:, :-1]) * self.signs
        since_last_bin = turn(phase, F.pad(phase[:, :, :-1], (0, 0, 1, 0)))
        log_power = relative.log()
        turns = torch.cat([since_last_frame, since_last_bin], -1) * (0.15 * log_power).exp()
        return torch.cat([log_power / 4 + 1, 1.5 * turns], -1)

    def _level(self, power: Tensor, state: State | None) -> Tensor:
        """The mean power of the input, or of its recent past: (batch, frames) -> (batch, 1 or frames)"""
        if not self.causal:
            return power.mean(1, keepdim=True)
        seen = torch.stack([power, torch.ones_like(power)], -1)
        past = with_past(seen, LEVEL_FRAMES - 1, state, (self, "level")).unfold(1, LEVEL_FRAMES, 1)
        total, weight = (past * self.memory).sum(-1).unbind(-1)
        return total / weight
