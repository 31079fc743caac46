"""Looking into a network while it runs: what attends to what, and how gates and routers are set."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dptsep.models.layers.attention import Pattern
from dptsep.models.layers.facets import Gates, Router
from dptsep.models.network import DPTNet

SEQUENCES = 8  # over which a map is averaged, evenly spread
PIXELS = 256


def attention_weights(pattern: Pattern, query: Tensor, key: Tensor) -> Tensor:
    """(sequences, heads, queries, keys), or with runs of keys summed if there are more than `PIXELS`.

    Every pattern is linear in its values, so values that each mark one key come out as the weights.
    """
    length = key.shape[2]
    marks = F.one_hot(torch.arange(length) * min(length, PIXELS) // length).to(key)
    return pattern.forward(query, key, marks.expand(*key.shape[:2], -1, -1))


@dataclass
class Readings:
    """By the name of the layer."""

    maps: dict[str, Tensor] = field(default_factory=dict)
    """(heads, queries, keys)"""
    gates: dict[str, Tensor] = field(default_factory=dict)
    """(steps, views)"""
    routers: dict[str, Tensor] = field(default_factory=dict)
    """(steps, experts)"""


@contextmanager
def probing(model: DPTNet) -> Iterator[Readings]:
    """The readings fill as the model runs, on one thread, within this block."""
    readings = Readings()
    names: dict[nn.Module, str] = {}
    for name, module in model.blocks.named_modules():
        if isinstance(module, Pattern | Gates | Router):
            block, path, index, *_ = name.split(".")
            names[module] = f"block {int(block) + 1}, {path} {int(index) + 1}"

    def read(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(module, Pattern):
            step = -(-len(output) // SEQUENCES)
            weights = attention_weights(module, *(x[step // 2 :: step] for x in inputs[:2])).mean(0)
            readings.maps[names[module]] = F.adaptive_avg_pool2d(weights, weights.shape[-1])
        else:
            (readings.gates if isinstance(module, Gates) else readings.routers)[names[module]] = (
                output.flatten(0, 1)
            )

    hooks = [module.register_forward_hook(read) for module in names]
    try:
        yield readings
    finally:
        for hook in hooks:
            hook.remove()
