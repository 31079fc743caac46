"""The multifaceted transformer's layers: gated views of a step, and routed experts."""

from typing import Literal, Self

import torch
import torch.nn.functional as F
from pydantic import Field, model_validator
from torch import Tensor, nn

from dptsep.models.kernels import Linear, OverNeighbours
from dptsep.models.layers.base import Context, LayerConfig, Site
from dptsep.models.layers.feedforward import FeedForwardConfig
from dptsep.models.positions import sinusoids

VIEWS = ("plain", "convolution", "position")
MEAN_DECAY = 0.99  # of a router's running mean, per forward pass


class Gates(nn.Linear):
    """All views side by side -> one gate from 0 to 1 for each."""

    def forward(self, views: Tensor) -> Tensor:
        return super().forward(views).sigmoid()


class Views(nn.Module):
    """Three views of each step: as it is, with its two neighbours, and with its position."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.views = nn.ModuleList(
            [
                Linear(width, width),
                OverNeighbours(width, width, causal=False, bias=True),
                Linear(width, width),
            ]
        )
        self.gates = Gates(len(VIEWS) * width, len(VIEWS))
        self.out = Linear(width, width)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        inputs = x, x, x + sinusoids(x.shape[1], x.shape[2], x.device)
        views = F.silu(torch.stack([view(seen) for view, seen in zip(self.views, inputs)], 2))
        return self.out((self.gates(views.flatten(2)).unsqueeze(-1) * views).sum(2))


class Router(nn.Module):
    """Each step's weights on the experts: a softmax, with all but the `top_k` largest set to zero.

    In training it keeps their running mean for each task.
    """

    mean: Tensor

    def __init__(self, width: int, experts: int, top_k: int, tasks: int) -> None:
        super().__init__()
        self.top_k = top_k
        self.choice = Linear(width, experts, bias=False)
        self.by_task = nn.Parameter(torch.zeros(tasks, 1, experts))
        self.register_buffer("mean", torch.full((tasks, experts), 1 / experts))

    def forward(self, x: Tensor, task: int) -> Tensor:
        weights = (self.choice(x) + self.by_task[task]).softmax(-1)
        if self.top_k < weights.shape[-1]:
            top_weights, indices = weights.topk(self.top_k)
            weights = torch.zeros_like(weights).scatter(-1, indices, top_weights)
        if self.training:
            self.mean[task].lerp_(weights.detach().mean((0, 1), dtype=self.mean.dtype), 1 - MEAN_DECAY)
        return weights


class Experts(nn.Module):
    """A feed-forward layer whose way down is a routed mixture of projections."""

    def __init__(self, site: Site, hidden: int, experts: int, top_k: int) -> None:
        super().__init__()
        self.router = Router(site.width, experts, top_k, site.tasks)
        self.up = Linear(site.width, hidden)
        self.out = Linear(hidden, experts * site.width)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        hidden = self.up(x).relu()
        weights = self.router(x, context.task).to(hidden.dtype)
        # A compiled or exported graph cannot have shapes that depend on the routing.
        if self.router.top_k < weights.shape[-1] and not torch.compiler.is_compiling():
            return self._dispatch(hidden.flatten(0, 1), weights.flatten(0, 1)).view(x.shape)
        return (weights.unsqueeze(-1) * self.out(hidden).unflatten(-1, (-1, x.shape[-1]))).sum(2)

    def _dispatch(self, hidden: Tensor, weights: Tensor) -> Tensor:
        """Run each expert on its own tokens: (tokens, hidden), (tokens, experts) -> (tokens, width)"""
        matrices, biases = (part.unflatten(0, (weights.shape[1], -1)) for part in self.out.parameters())
        output = hidden.new_zeros(len(hidden), biases.shape[1])
        for matrix, bias, expert_weights in zip(matrices, biases, weights.T):
            (indices,) = expert_weights.nonzero(as_tuple=True)
            output.index_add_(
                0, indices, expert_weights[indices, None] * F.linear(hidden[indices], matrix, bias)
            )
        return output

    def frozen(self, task: int) -> dict[str, Tensor]:
        """The weights of the `feedforward` layer that this is with its router held at its mean."""
        shares = self.router.mean[task]
        merged = {
            f"out.{name}": torch.tensordot(shares, weights.unflatten(0, (len(shares), -1)), 1)
            for name, weights in self.out.state_dict().items()
        }
        return merged | self.up.state_dict(prefix="up.")


class ViewsConfig(LayerConfig):
    def weights(self, width: int) -> int:
        return 6 * width * width

    def build(self, site: Site) -> nn.Module:
        return Views(site.width)


class ExpertsConfig(FeedForwardConfig):
    experts: int = Field(4, ge=1, le=256)
    routing: Literal["soft", "token"] = "soft"
    """`soft` mixes all experts for every step. `token` sends each step to its `top_k` experts."""
    top_k: int = Field(1, ge=1)

    @model_validator(mode="after")
    def _check_top_k(self) -> Self:
        if self.top_k > self.experts:
            raise ValueError(f"top_k ({self.top_k}) must not exceed experts ({self.experts})")
        if self.top_k > 1 and self.routing != "token":
            raise ValueError(f"top_k ({self.top_k}) needs routing: token")
        return self

    def weights(self, width: int) -> int:
        return (1 + self.experts) * width * self.hidden

    def build(self, site: Site) -> nn.Module:
        return Experts(
            site, self.hidden, self.experts, self.top_k if self.routing == "token" else self.experts
        )
