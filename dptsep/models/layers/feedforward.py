"""The layers that stand beside attention: the transformer's own, a gated one, and DPTNet's recurrent one."""

from typing import ClassVar

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from dptsep.models.kernels import Linear, Lstm, OverNeighbours
from dptsep.models.layers.base import Context, LayerConfig, Site


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.up = Linear(width, hidden)
        self.out = Linear(hidden, width)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        return self.out(self.up(x).relu())


class SwiGLU(nn.Module):
    """A gated feed-forward layer that sees three neighbouring steps."""

    def __init__(self, width: int, hidden: int, causal: bool) -> None:
        super().__init__()
        self.up = OverNeighbours(width, 2 * hidden, causal, bias=False)
        self.out = Linear(hidden, width, bias=False)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        gate, value = self.up(x, context.state).chunk(2, -1)
        return self.out(F.silu(gate) * value)


class Recurrent(nn.Module):
    """DPTNet's feed-forward part: LSTM, ReLU, linear. It reads both ways unless it is causal."""

    def __init__(self, width: int, hidden: int, causal: bool, relu: bool) -> None:
        super().__init__()
        self.lstm = Lstm(width, hidden, batch_first=True, bidirectional=not causal)
        self.activation = nn.ReLU() if relu else nn.Identity()
        self.out = Linear(hidden if causal else 2 * hidden, width)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        if (state := context.state) is None:
            x, _ = self.lstm(x)
        else:
            past = (state[self, "hidden"], state[self, "cell"]) if (self, "cell") in state else None
            x, (state[self, "hidden"], state[self, "cell"]) = self.lstm(x, past)
        # An LSTM leaves its output step by step, and the narrow side is the cheaper one to put in order.
        return self.out(self.activation(x.transpose(0, 1))).transpose(0, 1)


class FeedForwardConfig(LayerConfig):
    hidden: int = Field(128, ge=1, le=16384)
    streams: ClassVar[bool] = True

    def weights(self, width: int) -> int:
        return 2 * width * self.hidden

    def build(self, site: Site) -> nn.Module:
        return FeedForward(site.width, self.hidden)


class SwiGLUConfig(FeedForwardConfig):
    def weights(self, width: int) -> int:
        return 7 * width * self.hidden

    def build(self, site: Site) -> nn.Module:
        return SwiGLU(site.width, self.hidden, site.causal)


class RecurrentConfig(FeedForwardConfig):
    relu: bool = True

    def weights(self, width: int) -> int:
        return (10 * width + 8 * self.hidden) * self.hidden

    def build(self, site: Site) -> nn.Module:
        return Recurrent(site.width, self.hidden, site.causal, self.relu)
