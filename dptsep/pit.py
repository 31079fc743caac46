"""SI-SNR, SNR and the best assignment of estimates to references. All ratios are in dB."""

from collections.abc import Callable
from functools import cache
from itertools import permutations

import torch
from torch import Tensor

Metric = Callable[[Tensor, Tensor], Tensor]

EPS = 1e-12


def energy(signal: Tensor) -> Tensor:
    """(..., time) -> (...)"""
    return signal.square().sum(-1)


def snr(estimate: Tensor, reference: Tensor, floor: Tensor | float = 0.0) -> Tensor:
    """(..., time) twice -> (...)

    `floor` is an energy that is added to both sides of the ratio. An error far below it stops
    counting, and a silent reference scores 0 dB when its estimate is silent too.
    """
    return 10 * torch.log10((energy(reference) + floor + EPS) / (energy(estimate - reference) + floor + EPS))


def si_snr(estimate: Tensor, reference: Tensor) -> Tensor:
    """Scale-invariant SNR of the zero-mean signals: (..., time) twice -> (...)

    Where either signal is silent there is nothing to measure: the result is -80 dB, with no gradient.
    """
    estimate = estimate - estimate.mean(-1, keepdim=True)
    reference = reference - reference.mean(-1, keepdim=True)
    target = reference * ((estimate * reference).sum(-1) / (energy(reference) + EPS)).unsqueeze(-1)
    return 10 * torch.log10(energy(target) / (energy(estimate - target) + EPS) + 1e-8)


@cache
def _orders(tracks: int, slots: int, device: torch.device) -> Tensor:
    """Kept on the device, since a copy to a GPU waits for all the work before it."""
    return torch.tensor(list(permutations(range(tracks), slots)), device=device)


def best_order(scores: Tensor) -> Tensor:
    """For each row, the column that it gets when the total score is highest and no column serves twice.

    (..., rows, columns) -> (..., rows), with rows <= columns. A tie keeps the order as it is.
    """
    rows, columns = scores.shape[-2:]
    if rows > 6:  # Beyond 720 orders the Hungarian method wins.
        from scipy.optimize import linear_sum_assignment

        tables = scores.detach().reshape(-1, rows, columns).nan_to_num().cpu().numpy()
        found = [linear_sum_assignment(table, maximize=True)[1].tolist() for table in tables]
        return torch.tensor(found, device=scores.device).reshape(scores.shape[:-1])
    orders = _orders(columns, rows, scores.device)
    totals = scores.detach()[..., torch.arange(rows, device=scores.device), orders].sum(-1)
    return orders[totals.argmax(-1)].clone()


def pit(metric: Metric, estimates: Tensor, references: Tensor) -> tuple[Tensor, Tensor]:
    """Each reference's score under the best permutation, and the index of its estimate.

    (..., speakers, time) twice -> (..., speakers) twice. `metric` must broadcast.
    """
    scores = metric(estimates.unsqueeze(-3), references.unsqueeze(-2))
    order = best_order(scores)
    return scores.gather(-1, order.unsqueeze(-1)).squeeze(-1), order


def si_snr_improvement(estimates: Tensor, references: Tensor, mixture: Tensor) -> Tensor:
    """(..., speakers, time) twice, (..., time) -> (..., speakers), under the best permutation."""
    return pit(si_snr, estimates, references)[0] - si_snr(mixture.unsqueeze(-2), references)
