"""What a causal network remembers from one block of a stream to the next."""

from collections.abc import Hashable

import torch
import torch.nn.functional as F
from torch import Tensor

State = dict[Hashable, Tensor]
"""Owned by the stream, never by the module. It starts empty; `None` stands for a whole signal."""


def with_past(x: Tensor, steps: int, state: State | None, key: Hashable) -> Tensor:
    """Put the `steps` that came before in front; before the start they are zero.

    (batch, length, ...) -> (batch, steps + length, ...)
    """
    if state is not None and key in state:
        x = torch.cat([state[key], x], 1)
    else:
        x = F.pad(x, (0, 0) * (x.ndim - 2) + (steps, 0))
    if state is not None:
        state[key] = x[:, -steps:]
    return x


def neighbours(x: Tensor, causal: bool, state: State | None, key: Hashable) -> Tensor:
    """Each step beside the one before and the one after, or the two before if `causal`.

    (batch, length, ..., width) -> (batch, length, ..., 3 * width)
    """
    x = with_past(x, 2, state, key) if causal else F.pad(x, (0, 0) * (x.ndim - 2) + (1, 1))
    return torch.cat([x[:, :-2], x[:, 1:-1], x[:, 2:]], -1)
