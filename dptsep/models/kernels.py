"""The products that take a network's time, each in the form that is fastest where it runs."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dptsep.models.state import State, neighbours

CACHED_SCORES = 2**19  # attention scores that are worked on at once in CPU inference
CACHED_STEPS = 1024
LONGEST_PLAIN = 1024  # keys, beyond which only the fused kernel keeps memory small
FEW_KEYS = 64  # up to which compiled products beat the fused kernel on a GPU
SMALL_PRODUCT = 2**20  # multiply-adds, below which a call to oneDNN costs more than it saves
SMALL_INPUT = 2**14  # values, below which copying them is quicker than setting up a convolution
FEW_STEPS = 4

Past = tuple[Tensor, Tensor]


def _inferring_on_cpu(x: Tensor) -> bool:
    return x.is_cpu and not torch.compiler.is_compiling() and torch.is_inference_mode_enabled()


def cached_steps(x: Tensor) -> tuple[Tensor, ...]:
    """(..., length, size) in stretches that stay in a CPU's cache, or whole where that does not pay."""
    return x.split(CACHED_STEPS, -2) if _inferring_on_cpu(x) else (x,)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """On AMD processors, oneDNN multiplies fp32 twice as fast as torch's default library."""
    if (
        _inferring_on_cpu(x)
        and x.numel() * weight.shape[0] >= SMALL_PRODUCT
        and x.dtype == torch.float32
        and torch.backends.mkldnn.is_available()
        and not torch.is_autocast_enabled("cpu")
    ):
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return F.linear(x, weight, bias)


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


class OverNeighbours(Linear):
    """A linear layer over each step and two beside it: (sequences, length, width) -> (..., outputs)"""

    def __init__(self, width: int, outputs: int, causal: bool, bias: bool) -> None:
        super().__init__(3 * width, outputs, bias)
        self.causal = causal

    def forward(self, x: Tensor, state: State | None = None) -> Tensor:
        # In fp32 a convolution's backward pass is slower than a compiled copy and plain products.
        compiled = torch.compiler.is_compiling() and not torch.is_autocast_enabled("cpu")
        if state is not None or not x.is_cpu or compiled or x.numel() < SMALL_INPUT:
            return super().forward(neighbours(x, self.causal, state, self))
        # As a convolution with channels last, it needs no threefold copy of its input.
        rows, filters = x.unsqueeze(1), self.weight.unflatten(1, (1, 3, -1))
        y = F.conv2d(rows.movedim(3, 1), filters.movedim(3, 1), self.bias, padding=(0, 1 + self.causal))
        return y.movedim(1, 3)[:, 0, : x.shape[1]]


class Lstm(nn.LSTM):
    """A stream's few steps are taken one by one, since oneDNN lays its weights out anew for every call."""

    def forward(self, x: Tensor, past: Past | None = None) -> tuple[Tensor, Past]:  # type: ignore[override]
        if past is None or not _inferring_on_cpu(x) or x.shape[1] > FEW_STEPS:
            return super().forward(x, past)
        (hidden,), (cell,), outputs = *past, []
        for step in x.unbind(1):
            hidden, cell = torch.lstm_cell(step, (hidden, cell), *self.all_weights[0])
            outputs.append(hidden)
        return torch.stack(outputs, 1), (hidden[None], cell[None])


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None = None) -> Tensor:
    """(..., queries, size), (..., keys, size) twice -> (..., queries, size). `bias` adds to the scores."""
    if bias is None and not (query.is_cuda and torch.compiler.is_compiling() and key.shape[-2] <= FEW_KEYS):
        # In 16 bits the CPU's fused kernel is slower than the plain products, above all backwards.
        if not query.is_cpu or query.element_size() > 2 or key.shape[-2] > LONGEST_PLAIN:
            return F.scaled_dot_product_attention(query, key, value)
        if _inferring_on_cpu(query) and (mixed := _attend_unshifted(query, key, value)) is not None:
            return mixed
    scores = (query * query.shape[-1] ** -0.5) @ key.mT
    return (scores if bias is None else scores + bias.to(scores.dtype)).softmax(-1) @ value


def _attend_unshifted(query: Tensor, key: Tensor, value: Tensor) -> Tensor | None:
    """One pass over the scores, where a softmax takes three; None if that has left the range of floats.

    No maximum is subtracted, and a column of ones beside the values gives the sums to divide by.
    """
    queries, keys, values = (x.flatten(0, -3) for x in (query, key, F.pad(value, (0, 1), value=1)))
    queries = queries * (math.log2(math.e) / math.sqrt(query.shape[-1]))
    heads = max(CACHED_SCORES // (query.shape[-2] * key.shape[-2]), 1)
    tiles = zip(*(x.split(heads) for x in (queries, keys, values)))
    # With the steps last, products and division run along whole vectors.
    totals = torch.cat([v.mT @ (k @ q.mT).exp2_() for q, k, v in tiles])
    low, high = totals[:, -1].float().aminmax()
    if not 2.0**-100 < low <= high < 2.0**100:
        return None
    return (totals[:, :-1] / totals[:, -1:]).mT.unflatten(0, query.shape[:-2])
