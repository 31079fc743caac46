"""AdamW, alone or with Muon on the blocks' matrices."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from dptsep.utils.devices import has_fast_bf16
from dptsep.utils.settings import Settings

MOMENTUM = 0.95

Beta = Annotated[float, Field(ge=0, lt=1)]


def orthogonalize(matrices: Tensor) -> Tensor:
    """Bring all singular values of (count, rows, columns) close to 1, by five Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    x = x.bfloat16() if has_fast_bf16(x.device) else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.to(matrices.dtype)


class MuonAdamW(torch.optim.AdamW):
    """AdamW, except that groups marked `muon` take the step of `torch.optim.Muon` with `match_rms_adamw`.

    Matrices of one shape are orthogonalized in one batch, which matters when they are as small as ours.
    """

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                if group.get("muon"):
                    self._muon_step(group)
        super().step()
        return loss

    def _muon_step(self, group: dict[str, Any]) -> None:
        by_shape = defaultdict(list)
        for matrix in group["params"]:
            if matrix.grad is not None:
                by_shape[matrix.shape].append(matrix)
        for matrices in by_shape.values():
            gradients = [matrix.grad for matrix in matrices]
            for matrix in matrices:
                if not (state := self.state[matrix]):
                    state.update(step=torch.zeros(()), momentum=torch.zeros_like(matrix))
                matrix.grad = None  # so that AdamW's own step skips it
            momenta = [self.state[matrix]["momentum"] for matrix in matrices]
            torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
            updates = orthogonalize(torch.stack(gradients).lerp_(torch.stack(momenta), MOMENTUM)).contiguous()
            step_size = group["lr"] * 0.2 * max(updates.shape[1:]) ** 0.5
            torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(matrices, updates.unbind(), alpha=step_size)


def get_block_matrices(model: nn.Module) -> list[Tensor]:
    return [p for name, p in model.named_parameters() if name.startswith("blocks.") and p.ndim == 2]


class OptimizerConfig(Settings):
    name: Literal["adamw", "muon"] = "adamw"
    lr: float = Field(1e-3, gt=0)
    betas: tuple[Beta, Beta] = (0.9, 0.99)
    eps: float = Field(1e-8, gt=0)
    weight_decay: float = Field(0.0, ge=0)
    """On the blocks' matrices only."""

    def build(self, model: nn.Module, matrices: Sequence[Tensor] | None = None) -> torch.optim.Optimizer:
        """`matrices` get the weight decay and Muon; by default they are those of `model.blocks`."""
        matrices = get_block_matrices(model) if matrices is None else matrices
        matrix_ids = set(map(id, matrices))
        groups = [
            {"params": matrices, "muon": self.name == "muon", "weight_decay": self.weight_decay},
            {"params": [p for p in model.parameters() if id(p) not in matrix_ids], "weight_decay": 0.0},
        ]
        return MuonAdamW(groups, lr=self.lr, betas=self.betas, eps=self.eps)
