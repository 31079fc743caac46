"""Separation with references, and optionally with a teacher's estimates."""

import copy
from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor, nn

from dptsep.errors import DptsepError
from dptsep.models.coder import Coder
from dptsep.models.config import TASKS
from dptsep.models.layers import Context
from dptsep.models.network import DPTNet, Estimate, by_length
from dptsep.pit import energy, si_snr_improvement
from dptsep.pretrained.loading import load_weighted
from dptsep.training.batches import Batch
from dptsep.training.config import SeparationConfig
from dptsep.training.losses import LOSSES, Loss, find_loss, magnitude_loss, presence_loss, si_snr_loss
from dptsep.training.optimizers import get_block_matrices
from dptsep.training.tasks.balance import GradNorm
from dptsep.training.tasks.base import Export, Phase, Task

HARD_FIRST_FRACTION = 0.3  # of the budget, in which only `denoise` is trained


def add_background(sources: Tensor, mixtures: Tensor) -> Tensor:
    """The targets if nothing is to be removed: the active sources share the rest of the mixture."""
    active = energy(sources) > 0
    weights = (active | ~active.any(1, keepdim=True)).float()
    background = (mixtures - sources.sum(1)).unsqueeze(1)
    return sources + background * (weights / weights.sum(1, keepdim=True)).unsqueeze(-1)


def copy_head(coder: Coder) -> Coder:
    """A coder with its own copy of the weights that `decode` uses, which shares all the others."""
    parameters = list(coder.parameters())
    encoded, grid = coder.encode(torch.ones(1, 64 * coder.hop), None)
    output = coder.decode(encoded.detach(), grid.detach(), None)
    gradients = torch.autograd.grad(output.sum(), parameters, allow_unused=True)
    return copy.deepcopy(coder, {id(p): p for p, gradient in zip(parameters, gradients) if gradient is None})


def load_teacher(name: str, config: SeparationConfig, device: torch.device) -> DPTNet:
    teacher = load_weighted(name).requires_grad_(False)
    for key in ("sample_rate", "speakers"):
        if (actual := getattr(teacher.config, key)) != (expected := getattr(config.model, key)):
            raise DptsepError(f"{name}: the teacher's {key} is {actual}, but model.{key} is {expected}")
    return teacher.to(device)


class SeparationTask(Task):
    metric_format, higher_is_better = "SI-SNRi {:.2f} dB", True

    def __init__(
        self, config: SeparationConfig, model: DPTNet, pretrained: bool, device: torch.device
    ) -> None:
        """A `pretrained` model needs no first steps on SI-SNR."""
        self.config, self.model, train = config, model, config.train
        self.loss, self.si_snr_steps = find_loss(train.loss), 0 if pretrained else train.si_snr_steps
        self.teacher = load_teacher(config.distill.teacher, config, device) if config.distill else None
        self.can_capture = (
            train.loss in LOSSES and not config.data.mask_padding and model.config.speakers <= 6
        )
        self.modules, self.metric_names = nn.ModuleDict({"model": model}), ("valid_si_snri",)
        if train.early_exit:
            self.modules["early_exit"] = copy_head(model.coder)
            self.metric_names += ("valid_early_exit_si_snri",)
        if train.task_balance == "gradnorm":
            self.modules["gradnorm"] = GradNorm(len(TASKS))
        model.recompute = train.recompute

    def get_phase(self, step: int, progress: float) -> Phase:
        """A model with two tasks alternates between them."""
        is_hard_only = self.config.train.task_balance == "hard_first" and progress < HARD_FIRST_FRACTION
        task_index = (
            step % len(TASKS) if self.model.config.task and not is_hard_only else TASKS.index("denoise")
        )
        return Phase(step < self.si_snr_steps, task_index)

    def weigh_gradient(self, gradient: Tensor, loss: Tensor, phase: Phase) -> Tensor:
        if "gradnorm" not in self.modules:
            return gradient
        balance = cast(GradNorm, self.modules["gradnorm"])
        balance.update(phase.task_index, loss, gradient.norm())
        return gradient * balance.compute_weights()[phase.task_index]

    def get_matrices(self) -> list[Tensor]:
        return get_block_matrices(self.model)

    def compile(self) -> None:
        for module in self.modules.modules():
            if isinstance(module, nn.LSTM):  # The compiler cannot trace one, and fails on a subclass.
                module.forward = torch.compiler.disable(module.forward)  # type: ignore[method-assign]
            elif isinstance(module, Coder):
                for name in ("encode", "decode"):
                    setattr(module, name, torch.compile(getattr(module, name), dynamic=False))
        for block in self.model.blocks:  # They share one graph, so this compiles once.
            block.compile(dynamic=False)

    def compute_loss(self, batch: Batch, phase: Phase, progress: Tensor) -> Tensor:
        loss, task = si_snr_loss if phase.uses_si_snr else self.loss, TASKS[phase.task_index]
        context = self.model.context(task)
        mixtures, targets = batch.mixtures, batch.sources
        if task == "separate":
            targets = add_background(targets, mixtures)
        if batch.lengths is None:
            total = self._compute_supervised_loss(context, loss, mixtures, targets)
        else:
            total = mixtures.new_zeros(())
            for rows, length in by_length(batch.lengths):
                signals = mixtures[rows, :length], targets[rows, :, :length]
                total = total + rows.float().mean() * self._compute_supervised_loss(context, loss, *signals)
        if batch.unlabeled is not None:
            estimates = self.model.estimate(batch.unlabeled, context).tracks
            total = total + self._compute_teacher_loss(loss, estimates, batch.unlabeled)
        return total

    def validate(self, modules: nn.ModuleDict, batches: Iterable[Batch]) -> list[Tensor]:
        results = []
        for mixtures, sources, *_ in batches:
            active, context = energy(sources) > 0, cast(DPTNet, modules["model"]).context()
            scores = [
                (si_snr_improvement(estimates, sources, mixtures) * active).sum(1)
                for estimates, _ in self._estimate(modules, mixtures, context)
            ]
            results.append(torch.stack(scores, 1) / active.sum(1, keepdim=True).clamp(min=1))
        return results

    def export(self, modules: nn.ModuleDict, step: int) -> dict[str, Export]:
        model, train = cast(DPTNet, modules["model"]), self.config.train
        calibrated = train.teaches_level and step > self.si_snr_steps if step else model.config.calibrated
        config = model.config.model_copy(update={"calibrated": calibrated})
        exports: dict[str, Export] = {"model": (config, model)}
        if train.early_exit:
            shallow = nn.ModuleDict({"coder": modules["early_exit"]})
            shallow["blocks"] = model.blocks[: train.early_exit.blocks]
            exports["early_exit"] = config.model_copy(update={"blocks": train.early_exit.blocks}), shallow
        return exports

    def get_audio(self, modules: nn.ModuleDict, batch: Batch) -> dict[str, Tensor]:
        tracks = modules["model"](batch.mixtures[:1])[0]
        return {"mixture": batch.mixtures[0]} | {f"track {k}": track for k, track in enumerate(tracks, 1)}

    def _estimate(self, modules: nn.ModuleDict, mixtures: Tensor, context: Context) -> list[Estimate]:
        """The model's estimate, then that of its early exit if it has one."""
        model, early_exit = cast(DPTNet, modules["model"]), self.config.train.early_exit
        if early_exit is None:
            return [model.estimate(mixtures, context)]
        coders = {early_exit.blocks: cast(Coder, modules["early_exit"]), len(model.blocks): model.coder}
        length, estimates = mixtures.shape[-1], []
        encoded, grid = model.encode(model.pad(mixtures), context)
        for depth, block in enumerate(model.blocks, 1):
            grid = block(grid, context)
            if coder := coders.get(depth):
                estimates.append(model.crop(Estimate(coder.decode(encoded, grid, None), None), length))
        return estimates[::-1]

    def _compute_supervised_loss(
        self, context: Context, loss: Loss, mixtures: Tensor, targets: Tensor
    ) -> Tensor:
        train, outputs = self.config.train, self._estimate(self.modules, mixtures, context)
        weights = [1.0, train.early_exit.weight] if train.early_exit else [1.0]
        total = self._compute_teacher_loss(loss, outputs[0].tracks, mixtures)
        with torch.autocast(mixtures.device.type, enabled=False):
            for weight, (estimates, logits) in zip(weights, outputs):
                total = total + weight * loss(estimates, targets, mixtures)
                if train.magnitude_weight:
                    total = total + weight * train.magnitude_weight * magnitude_loss(
                        estimates, targets, mixtures
                    )
                if logits is not None:
                    presence = presence_loss(logits, estimates, targets, train.presence.smoothing)
                    total = total + train.presence.weight * presence
        return total

    def _compute_teacher_loss(self, loss: Loss, estimates: Tensor, mixtures: Tensor) -> Tensor:
        if not (self.teacher and self.config.distill):
            return mixtures.new_zeros(())
        with torch.no_grad():
            targets = self.teacher(mixtures)
        if not self.teacher.config.calibrated:  # Its level is arbitrary.
            loss = si_snr_loss
        with torch.autocast(mixtures.device.type, enabled=False):
            return self.config.distill.weight * loss(estimates, targets, mixtures)
