"""The mean of several models' weights, which evens out the noise of their last steps."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dptsep.errors import DptsepError
from dptsep.models.network import DPTNet
from dptsep.pretrained.loading import load_weighted

RELATED = 0.5  # the least cosine of two models' matrices; it is near 0 for networks that were trained apart


def _matrices(model: DPTNet) -> Tensor:
    return torch.cat([weight.detach().flatten() for weight in model.parameters() if weight.ndim > 1])


def average_models(names: Sequence[str]) -> DPTNet:
    first, *others = models = [load_weighted(name) for name in names]
    for name, model in zip(names[1:], others):
        if model.config != first.config:
            raise DptsepError(f"{name}: has another config than {names[0]}")
        if torch.cosine_similarity(_matrices(model), _matrices(first), 0) < RELATED:
            raise DptsepError(f"{name}: too far from {names[0]}; average models that one training led to")
    weights = [model.state_dict() for model in models]
    first.load_state_dict({key: torch.stack([each[key] for each in weights]).mean(0) for key in weights[0]})
    return first
