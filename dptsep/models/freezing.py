"""Freezing routers to their means, which leaves a network of plain feed-forward layers."""

from dptsep.errors import DptsepError
from dptsep.models.layers import LayerConfig
from dptsep.models.layers.facets import Experts, ExpertsConfig
from dptsep.models.layers.feedforward import FeedForwardConfig
from dptsep.models.network import DPTNet


def _plain(layer: LayerConfig) -> LayerConfig:
    if isinstance(layer, ExpertsConfig):
        return FeedForwardConfig(name="feedforward", hidden=layer.hidden, dropout=layer.dropout)
    return layer


def freeze_routers(model: DPTNet) -> DPTNet:
    """A new network, for the task that `model` is set to."""
    config, weights = model.config, model.state_dict()
    routed = {f"{name}.": layer for name, layer in model.named_modules() if isinstance(layer, Experts)}
    if not routed:
        raise DptsepError("this model has no router to freeze")
    weights = {name: tensor for name, tensor in weights.items() if not name.startswith(tuple(routed))}
    for prefix, layer in routed.items():
        weights |= {prefix + name: tensor for name, tensor in layer.frozen(model.context().task).items()}
    paths = {"intra": tuple(map(_plain, config.intra)), "inter": tuple(map(_plain, config.inter))}
    frozen = DPTNet(config.model_copy(update={**paths, "task": None}))
    frozen.load_state_dict(weights)
    return frozen.eval()
