"""What a network costs: parameters and multiply-adds."""

from collections import Counter
from math import prod
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from dptsep.models.config import ModelConfig
from dptsep.models.network import DPTNet

SECONDS = 4


class Cost(NamedTuple):
    parameters: int
    multiply_adds: float
    """Of the matrix products, for each second of a 4 s input."""


def _fused_attention(query: torch.Size, key: torch.Size, *_: Any, **__: Any) -> int:
    return 4 * prod(query) * key[-2]


def _fused_lstm(x: torch.Size, inputs: torch.Size, recurrent: torch.Size, *_: Any, **__: Any) -> int:
    return 2 * prod(x[:-1]) * (prod(inputs) + prod(recurrent))


def _parts(model: DPTNet) -> dict[nn.Module, str]:
    """Each layer under its path and name, so that those of all blocks count as one part."""
    parts: dict[nn.Module, str] = {model.attractor: "attractor"} if model.attractor else {}
    for path in ("intra", "inter"):
        for index, layer in enumerate(getattr(model.config, path)):
            parts |= {
                getattr(block, path)[index]: f"{path} {index + 1}: {layer.name}" for block in model.blocks
            }
    return parts


def costs(config: ModelConfig) -> dict[str, Cost]:
    """By part."""
    model, operations = DPTNet(config).eval(), torch.ops.aten
    parts, weights, flops = _parts(model), Counter[str](), Counter[str]()
    counter = FlopCounterMode(
        display=False,
        custom_mapping={
            operations._scaled_dot_product_flash_attention_for_cpu: _fused_attention,
            operations.mkldnn_rnn_layer: _fused_lstm,
        },
    )
    for module, name in parts.items():
        weights[name] += sum(map(torch.numel, module.parameters()))
        module.register_forward_pre_hook(lambda m, _: flops.subtract({parts[m]: counter.get_total_flops()}))
        module.register_forward_hook(lambda m, *_: flops.update({parts[m]: counter.get_total_flops()}))
    with counter:
        model.requires_grad_(False)(torch.zeros(1, SECONDS * config.sample_rate))
    coder = Cost(sum(map(torch.numel, model.coder.parameters())), counter.get_total_flops() - flops.total())
    by_part = {"encoder, head and decoder": coder} | {
        name: Cost(weights[name], flops[name]) for name in weights
    }
    return {name: Cost(count, total / 2 / SECONDS) for name, (count, total) in by_part.items()}


def describe(config: ModelConfig) -> str:
    parameters, multiply_adds = map(sum, zip(*costs(config).values()))
    return (
        f"{'up to ' * bool(config.attractor)}{config.speakers} speakers at {config.sample_rate} Hz"
        f"{', causal' * config.causal}; "
        f"{parameters / 1e6:.2f} M parameters; {multiply_adds / 1e9:.2f} G multiply-adds a second"
    )
