"""Normalisation of (batch, length, width)."""

from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from dptsep.utils.settings import Settings


class GlobalNorm(nn.Module):
    """Layer norm over all channels and positions of one sequence, with a gain and bias per channel."""

    def __init__(self, width: int, eps: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))
        self.eps = eps

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.bias, F.layer_norm(x, x.shape[1:], eps=self.eps), self.weight)


class NormConfig(Settings):
    name: Literal["layer", "rms", "global"] = "layer"
    place: Literal["pre", "post"] = "pre"
    eps: float = Field(1e-5, gt=0)
    gain: float = Field(1.0, gt=0, le=100)
    """What the gains start at."""

    def build(self, width: int) -> nn.Module:
        norm = {"layer": nn.LayerNorm, "rms": nn.RMSNorm, "global": GlobalNorm}[self.name](width, self.eps)
        nn.init.constant_(norm.weight, self.gain)
        return norm
