"""Reformer's attention: steps are sorted by a locality-sensitive hash, and attend within their bucket."""

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from dptsep.models.layers.attention import AttentionConfig, Pattern, mask_to_bias, split_groups

SELF_BIAS = -1e4  # A step attends to itself only if it sees no other.
PADDING_BUCKET = -1


def _gather_steps(x: Tensor, indices: Tensor) -> Tensor:
    """(..., length, channels), (..., length, 1) -> (..., length, channels)"""
    shape = (*indices.shape[:-1], x.shape[-1])
    return x.expand(shape).gather(-2, indices.expand(shape))


def _prepend_previous(chunks: Tensor, fill_value: float = 0) -> Tensor:
    """(..., chunks, size, channels) -> (..., chunks, 2 * size, channels)"""
    previous = F.pad(chunks, (0, 0, 0, 0, 1, 0), value=fill_value)[..., :-1, :, :]
    return torch.cat([previous, chunks], -2)


class Lsh(Pattern):
    """In each round of hashing, a step sees those of its bucket in its sorted chunk and the one before.

    Hashing needs queries and keys in one space, so their sum is the query and, normalized, the key.
    """

    rotations: Tensor

    def __init__(self, head_size: int, buckets: int, chunk: int, rounds: int) -> None:
        super().__init__()
        self.chunk = chunk
        # NumPy guarantees this generator's stream, so a stored model always hashes the same way.
        rotations = np.random.RandomState(0).standard_normal((rounds, head_size, buckets // 2))
        self.register_buffer("rotations", torch.from_numpy(rotations).float(), persistent=False)

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        # From here on, tensors are (sequences, heads, rounds, length, channels).
        shared, value, length = (query + key).unsqueeze(2), value.unsqueeze(2), query.shape[2]
        # As the left operand, the rotations are not taken for weights and quantized by an int8 export.
        projections = (self.rotations.mT.to(shared.dtype) @ shared.mT).mT
        buckets = torch.cat([projections, -projections], -1).argmax(-1, keepdim=True)
        permutation = (buckets * length + torch.arange(length, device=query.device)[:, None]).argsort(-2)
        outputs = self._attend_sorted(*(_gather_steps(x, permutation) for x in (shared, value, buckets)))
        inverse = permutation.argsort(-2)
        mixed, log_sums = (_gather_steps(x.flatten(3, 4).narrow(3, 0, length), inverse) for x in outputs)
        return (log_sums.softmax(2).to(mixed.dtype) * mixed).sum(2)

    def _attend_sorted(self, shared: Tensor, value: Tensor, buckets: Tensor) -> tuple[Tensor, Tensor]:
        """By chunk: the mixed values, and the logarithm of each softmax's denominator."""
        queries, values = split_groups(shared, self.chunk), split_groups(value, self.chunk)
        buckets = split_groups(buckets, self.chunk, PADDING_BUCKET)
        keys = _prepend_previous(split_groups(F.normalize(shared, dim=-1), self.chunk))
        is_visible = buckets == _prepend_previous(buckets, PADDING_BUCKET).mT
        self_bias = SELF_BIAS * F.pad(torch.eye(self.chunk, device=shared.device), (self.chunk, 0))
        scores = queries @ keys.mT * shared.shape[-1] ** -0.5 + (mask_to_bias(is_visible) + self_bias)
        weights = scores.softmax(-1)
        log_sums = scores.amax(-1, True) - weights.amax(-1, True).log()  # `logsumexp` exports to NaN here.
        return weights.to(values.dtype) @ _prepend_previous(values), log_sums


class LshConfig(AttentionConfig):
    buckets: int = Field(8, ge=2, le=4096, multiple_of=2)
    chunk: int = Field(16, ge=1, le=4096)
    rounds: int = Field(2, ge=1, le=16)

    def pattern(self, size: int) -> Pattern:
        return Lsh(size, self.buckets, self.chunk, self.rounds)
