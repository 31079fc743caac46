"""For an unknown number of speakers: learned queries that each find one voice, or find none."""

import torch
from pydantic import Field
from torch import Tensor, nn

from dptsep.utils.settings import Settings


class AttractorConfig(Settings):
    layers: int = Field(1, ge=1, le=16)
    heads: int = Field(4, ge=1, le=64)

    def weights(self, width: int) -> int:
        return (12 * self.layers + 2) * width * width


class Attractor(nn.Module):
    """A transformer decoder over the grid. Each query then scales and shifts the grid for its speaker."""

    def __init__(self, config: AttractorConfig, width: int, speakers: int) -> None:
        super().__init__()
        self.queries = nn.Parameter(torch.randn(speakers, width))
        self.norm = nn.LayerNorm(width)
        self.layers = nn.ModuleList(
            nn.TransformerDecoderLayer(width, config.heads, 2 * width, 0, batch_first=True)
            for _ in range(config.layers)
        )
        self.modulation = nn.Linear(width, 2 * width)
        self.presence = nn.Linear(width, 1)

    def forward(self, grid: Tensor) -> tuple[Tensor, Tensor]:
        """A grid -> one for each speaker (batch * speakers, ...), and logits (batch, speakers)"""
        voices, heard = self.queries.expand(grid.shape[0], -1, -1), self.norm(grid)
        for layer in self.layers:
            voices = layer(voices, heard.flatten(1, 2))
        scale, shift = self.modulation(voices)[:, :, None, None].chunk(2, -1)
        return (heard[:, None] * scale + shift).flatten(0, 1), self.presence(voices).squeeze(-1).float()


def present(logits: Tensor) -> Tensor:
    """The speakers who more likely exist than not, and always the likeliest: (batch, speakers)"""
    return (logits > 0) | (logits >= logits.amax(-1, keepdim=True))
