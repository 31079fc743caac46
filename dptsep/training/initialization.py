"""Starting a network from the weights of another."""

import sys

import torch
from torch import Tensor, nn

from dptsep.errors import DptsepError
from dptsep.models.network import DPTNet

MIN_COPIED_FRACTION = 0.25


def build_identity_blocks(model: DPTNet, source: DPTNet) -> dict[str, Tensor]:
    """Weights for the blocks that `model` has beyond `source`: copies whose layers add zero at first."""
    if model.config.norm.place != "pre":
        return {}
    return {
        f"blocks.{index}.{name}": torch.zeros_like(tensor) if ".layer.out." in name else tensor
        for index in range(len(source.blocks), len(model.blocks))
        for name, tensor in source.blocks[index % len(source.blocks)].state_dict().items()
    }


def copy_weights(model: nn.Module, source: nn.Module, source_name: str) -> bool:
    """Copy each tensor whose name and shape match, and return whether that was all of `model`'s."""
    expected, available = model.state_dict(), source.state_dict()
    if isinstance(model, DPTNet) and isinstance(source, DPTNet):
        available |= build_identity_blocks(model, source)
    copied = {
        name: x for name, x in available.items() if name in expected and x.shape == expected[name].shape
    }
    fraction = sum(map(torch.numel, copied.values())) / sum(map(torch.numel, expected.values()))
    if fraction < MIN_COPIED_FRACTION:
        raise DptsepError(
            f"{source_name}: is another network; to use its own, leave `model` out of the config"
        )
    if fraction < 1:
        print(
            f"{fraction:.0%} of the weights come from {source_name}; the rest start at random",
            file=sys.stderr,
        )
    model.load_state_dict(copied, strict=False)
    return fraction == 1
