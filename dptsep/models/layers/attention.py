"""Multi-head self-attention. Which steps see which is left to a pattern."""

import math

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from dptsep.models.kernels import Linear, attend
from dptsep.models.layers.base import Context, LayerConfig, Site
from dptsep.models.positions import rotate


def split_groups(x: Tensor, size: int, fill_value: float = 0) -> Tensor:
    """(..., length, channels) -> (..., groups, size, channels). The last group is padded."""
    group_count = (x.shape[-2] + size - 1) // size
    padded = F.pad(x, (0, 0, 0, group_count * size - x.shape[-2]), value=fill_value)
    return padded.unflatten(-2, (group_count, size))


def mask_to_bias(is_visible: Tensor) -> Tensor:
    """The bias on attention scores that hides every key outside the mask."""
    return torch.where(is_visible, 0.0, -math.inf)


class Pattern(nn.Module):
    """Mixes the values: (sequences, heads, length, size) three times -> the same. Here all see all."""

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return attend(query, key, value)


class Attention(nn.Module):
    def __init__(self, site: Site, heads: int, bias: bool, pattern: Pattern) -> None:
        super().__init__()
        self.heads, self.rotary, self.pattern = heads, site.rotary, pattern
        self.qkv = Linear(site.width, 3 * site.width, bias=bias)
        self.out = Linear(site.width, site.width, bias=bias)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        query, key, value = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        if self.rotary:
            query, key = rotate(query), rotate(key)
        return self.out(self.pattern(query, key, value).transpose(1, 2).flatten(2))


class AttentionConfig(LayerConfig):
    heads: int = Field(4, ge=1, le=64)
    bias: bool = True

    def weights(self, width: int) -> int:
        return 4 * width * width

    def check(self, site: Site) -> None:
        if site.width % (self.heads * (2 if site.rotary else 1)):
            even = " of an even size, as rotary positions need" if site.rotary else ""
            raise ValueError(f"width {site.width} cannot be split into {self.heads} heads{even}")

    def pattern(self, size: int) -> Pattern:
        """For heads of `size` channels."""
        return Pattern()

    def build(self, site: Site) -> nn.Module:
        return Attention(site, self.heads, self.bias, self.pattern(site.width // self.heads))
