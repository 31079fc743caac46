"""Linformer's attention: keys and values are projected along time onto a few learned summaries."""

import torch
from pydantic import Field
from torch import Tensor, nn

from dptsep.models.kernels import attend
from dptsep.models.layers.attention import AttentionConfig, Pattern


class Linformer(Pattern):
    """Each head has one projection for keys and values.

    The paper's has a fixed length. This one is stretched over the sequence, and each of its rows is a
    softmax over the steps, so that any length gives summaries of the same scale.
    """

    def __init__(self, heads: int, rank: int, resolution: int) -> None:
        super().__init__()
        # At first, each summary averages its own part of the sequence.
        positions, centers = (torch.arange(resolution) + 0.5) * rank / resolution, torch.arange(rank) + 0.5
        logits = -(positions - centers[:, None]).square().clamp(max=8)
        self.projection = nn.Parameter(logits.repeat(heads, 1, 1))

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        length, resolution = key.shape[2], self.projection.shape[2]
        columns = torch.arange(length, device=key.device) * resolution // length
        projection = self.projection.index_select(2, columns).softmax(2).to(key.dtype)
        return attend(query, projection @ key, projection @ value)


class LinformerConfig(AttentionConfig):
    rank: int = Field(16, ge=1, le=4096)
    """The number of summaries."""
    resolution: int = Field(128, ge=1, le=65536)
    """The number of learned positions, which are spread evenly over a sequence."""

    def weights(self, width: int) -> int:
        return super().weights(width) + self.heads * self.rank * self.resolution

    def pattern(self, size: int) -> Pattern:
        return Linformer(self.heads, self.rank, self.resolution)
