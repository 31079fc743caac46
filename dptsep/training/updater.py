"""From gradients to new weights: freezing, clipping, the optimizer and the running average."""

import copy
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor, nn

from dptsep.errors import DptsepError
from dptsep.training.config import TrainConfig
from dptsep.training.tasks.base import Task


def match_parameters(model: nn.Module, patterns: tuple[str, ...]) -> list[Tensor]:
    found: list[Tensor] = []
    for pattern in patterns:
        if not (matches := [p for name, p in model.named_parameters() if fnmatchcase(name, pattern)]):
            raise DptsepError(f"train.freeze.weights: no weights are named like {pattern!r}")
        found += matches
    return found


class Updater:
    def __init__(self, task: Task, config: TrainConfig, scaler: torch.amp.GradScaler) -> None:
        self.config, self.modules, self.scaler = config, task.modules, scaler
        self.optimizer = config.optimizer.build(task.modules, task.get_matrices())
        self.frozen = match_parameters(task.modules["model"], config.freeze.weights)
        self.averaged = copy.deepcopy(task.modules).requires_grad_(False).eval()
        """The weights that are validated and saved. With `train.average=0` they follow the trained ones."""
        self.parameters: list[Tensor] = list(task.modules.parameters())
        self.averaged_parameters: list[Tensor] = list(self.averaged.parameters())
        self.sizes = [parameter.numel() for parameter in self.parameters]
        self.gradient = torch.zeros(sum(self.sizes), device=self.parameters[0].device)
        """The caller's input to `update`: the gradient for all parameters."""
        self.gradients = [x.view_as(p) for x, p in zip(self.gradient.split(self.sizes), self.parameters)]
        self.gradient_norm = torch.zeros(())

    def update(self, step: int, progress: float) -> None:
        """Take the step with this number, counted from 1. Nothing here synchronizes, except in fp16."""
        config = self.config
        for parameter, gradient in zip(self.parameters, self.gradients):
            parameter.grad = gradient
        if config.freeze.steps is None or step <= config.freeze.steps:
            for parameter in self.frozen:
                if parameter.grad is not None:
                    parameter.grad.zero_()
                parameter.grad = None
        self.scaler.unscale_(self.optimizer)
        self.gradient_norm = self.gradient.norm()
        # A norm that is not finite leaves only NaN and 0.
        self.gradient.mul_((config.clip / (self.gradient_norm + 1e-6)).clamp(max=1)).nan_to_num_(0)
        for group in self.optimizer.param_groups:
            group["lr"] = config.optimizer.lr * config.schedule.compute_factor(step, progress)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        decay = min(config.average, step / (step + 9))  # so that the initial weights fade quickly
        with torch.no_grad():
            torch._foreach_lerp_(self.averaged_parameters, self.parameters, 1 - decay)

    def get_averaged(self) -> nn.ModuleDict:
        """With the current buffers, which are not averaged."""
        for averaged, current in zip(self.averaged.buffers(), self.modules.buffers()):
            averaged.copy_(current)
        return self.averaged

    def state_dict(self) -> dict[str, Any]:
        names = "modules", "averaged", "optimizer", "scaler"
        return {name: getattr(self, name).state_dict() for name in names}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.modules.load_state_dict(state["modules"])
        self.averaged.load_state_dict(state["averaged"])
        # The config, not the checkpoint, sets the weight decay and the betas.
        groups = self.optimizer.state_dict()["param_groups"]
        self.optimizer.load_state_dict(state["optimizer"] | {"param_groups": groups})
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
