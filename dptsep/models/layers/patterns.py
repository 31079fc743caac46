"""Attention in which not every step sees every other. Tensors are (sequences, heads, length, size)."""

import math
from functools import reduce
from typing import Annotated, Self

import torch
import torch.nn.functional as F
from pydantic import Field, model_validator
from torch import Tensor, nn

from dptsep.models.kernels import attend, cached_steps
from dptsep.models.layers.attention import AttentionConfig, Pattern, mask_to_bias, split_groups


def _positive(x: Tensor) -> Tensor:
    """elu + 1, by the quicker exponential."""
    x = x.contiguous()
    return x.clamp(max=0).exp() + x.relu()


class Window(Pattern):
    """A step sees those within `radius`. The first `hubs` steps see all, and all see them."""

    def __init__(self, radius: int, hubs: int) -> None:
        super().__init__()
        self.radius, self.hubs = radius, hubs

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        radius, hubs, length = self.radius, self.hubs, query.shape[2]
        queries = split_groups(query, radius)
        rows = torch.arange(queries.shape[2] * radius, device=query.device).view(-1, radius, 1)
        columns = rows[:, :1] + torch.arange(-radius, 2 * radius, device=query.device)
        near = ((columns - rows).abs() <= radius) & (columns >= hubs) & (columns < length)
        real_hubs = (torch.arange(hubs, device=query.device) < length).expand(*near.shape[:2], -1)
        mixed = attend(
            queries, self._around(key), self._around(value), mask_to_bias(torch.cat([real_hubs, near], -1))
        )
        if hubs:
            from_hubs = attend(queries[:, :, 0, :hubs], key, value)
            return torch.cat([from_hubs, mixed.flatten(2, 3)[:, :, hubs:]], 2).narrow(2, 0, length)
        return mixed.flatten(2, 3).narrow(2, 0, length)

    def _around(self, x: Tensor) -> Tensor:
        """For each group: the hubs, the group before, itself and the group after."""
        groups = split_groups(x, self.radius)
        padded = F.pad(groups, (0, 0, 0, 0, 1, 1))
        hubs = groups[:, :, :1, : self.hubs].expand(-1, -1, groups.shape[2], -1, -1)
        return torch.cat([hubs, padded[:, :, :-2], groups, padded[:, :, 2:]], 3)


class Kernel(Pattern):
    """The weights are products of elu + 1 in place of a softmax, so keys and values can be summed first."""

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        # A column of ones beside the values gives the sums to divide by.
        products = (
            _positive(keys).mT @ (F.pad(values, (0, 1), value=1) / key.shape[2])
            for keys, values in zip(cached_steps(key), cached_steps(value))
        )
        summary = reduce(torch.add, products)
        totals = ((_positive(queries) @ summary).transpose(1, 2) for queries in cached_steps(query))
        return torch.cat([x[..., :-1] / x[..., -1:].clamp(min=1e-6) for x in totals], 1).transpose(1, 2)


class TwoLevel(Pattern):
    """The steps are grouped again. Each sees the steps of its own group, and the mean of every group."""

    def __init__(self, group: int) -> None:
        super().__init__()
        self.group = group

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        length, scaled = query.shape[2], query * query.shape[-1] ** -0.5
        queries, keys, values = (split_groups(x, self.group) for x in (scaled, key, value))
        real = torch.arange(keys.shape[2] * self.group, device=key.device).view(-1, self.group) < length
        mean_keys, mean_values = (x.sum(3) / real.sum(1, keepdim=True) for x in (keys, values))
        near = (queries @ keys.mT + mask_to_bias(real)[:, None].to(query.dtype)).flatten(2, 3)
        weights = torch.cat([near, queries.flatten(2, 3) @ mean_keys.mT], -1).softmax(-1)
        from_near = (weights[..., : self.group].unflatten(2, real.shape) @ values).flatten(2, 3)
        return (from_near + weights[..., self.group :] @ mean_values).narrow(2, 0, length)


class Memory(Pattern):
    """Learned tokens each gather a key and a value from all steps, and the steps see only those."""

    def __init__(self, heads: int, tokens: int, size: int) -> None:
        super().__init__()
        self.tokens = nn.Parameter(torch.randn(heads, tokens, size))

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        tokens = self.tokens.to(query.dtype).expand(query.shape[0], -1, -1, -1)
        return attend(query, attend(tokens, key, key), attend(tokens, key, value))


class Ranged(Pattern):
    """Each head has a reach of its own, and a learned bias for each direction and bucket of distance."""

    reach: Tensor
    edges: Tensor

    def __init__(self, reach: list[float], buckets: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(len(reach), 2, buckets))
        self.register_buffer("reach", torch.tensor(reach)[:, None, None], persistent=False)
        # The buckets hold the distances 0, 1, 2 to 3, 4 to 7, and so on. The last has all the rest.
        self.register_buffer("edges", 2 ** torch.arange(buckets - 1), persistent=False)

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        steps = torch.arange(query.shape[2], device=query.device)
        ahead, distance = (steps > steps[:, None]).long(), (steps - steps[:, None]).abs()
        bucket = (steps[:, None] >= self.edges).sum(-1)[distance]
        return attend(query, key, value, self.bias[:, ahead, bucket] + mask_to_bias(distance <= self.reach))


class WindowConfig(AttentionConfig):
    radius: int = Field(16, ge=1, le=4096)
    global_tokens: int = Field(2, ge=0)

    @model_validator(mode="after")
    def _few_global_tokens(self) -> Self:
        if self.global_tokens > self.radius:
            raise ValueError("global_tokens cannot exceed radius")
        return self

    def pattern(self, size: int) -> Pattern:
        return Window(self.radius, self.global_tokens)


class KernelConfig(AttentionConfig):
    def pattern(self, size: int) -> Pattern:
        return Kernel()


class TwoLevelConfig(AttentionConfig):
    group: int = Field(16, ge=1, le=4096)

    def pattern(self, size: int) -> Pattern:
        return TwoLevel(self.group)


class MemoryConfig(AttentionConfig):
    tokens: int = Field(16, ge=1, le=4096)

    def weights(self, width: int) -> int:
        return super().weights(width) + self.tokens * width

    def pattern(self, size: int) -> Pattern:
        return Memory(self.heads, self.tokens, size)


class RangedConfig(AttentionConfig):
    reach: tuple[Annotated[int, Field(ge=0, le=10**9)] | None, ...] = Field((4, 24, None), min_length=1)
    """In steps each way, for one head after another, and round again. None is unlimited."""
    buckets: int = Field(8, ge=1, le=24)

    def pattern(self, size: int) -> Pattern:
        reach = [math.inf if steps is None else steps for steps in self.reach]
        return Ranged([reach[head % len(reach)] for head in range(self.heads)], self.buckets)
