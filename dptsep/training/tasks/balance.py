"""GradNorm (Chen et al., 2018) for a model whose steps alternate between tasks."""

import torch
from torch import Tensor, nn

DECAY = 0.98  # of each task's running means
ASYMMETRY = 1.5  # how strongly a task that improves slowly is favored


class GradNorm(nn.Module):
    """Weights under which each task's gradient norm is proportional to a power of its remaining error.

    The weights are the minimum of GradNorm's objective in closed form, from running means.
    """

    norms: Tensor
    losses: Tensor
    initial_losses: Tensor

    def __init__(self, task_count: int) -> None:
        super().__init__()
        for name in ("norms", "losses", "initial_losses"):
            self.register_buffer(name, torch.zeros(task_count))

    def update(self, task: int, loss_db: Tensor, gradient_norm: Tensor) -> None:
        is_first, is_finite = self.norms[task] == 0, (loss_db + gradient_norm).isfinite()
        for mean, value, rate in (
            (self.norms, gradient_norm, 1 - DECAY),
            (self.losses, loss_db, 1 - DECAY),
            (self.initial_losses, loss_db, 0.0),
        ):
            updated = torch.where(is_first, value, mean[task].lerp(value, rate))
            mean[task] = torch.where(is_finite, updated, mean[task])

    def compute_weights(self) -> Tensor:
        """(tasks,), with a mean of 1. They are equal until every task has had a step."""
        weights = 10 ** (ASYMMETRY * (self.losses - self.initial_losses) / 10) / self.norms
        return torch.where(self.norms.all(), weights / weights.mean(), 1)
