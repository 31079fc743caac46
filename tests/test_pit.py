from itertools import permutations

import numpy as np
import pytest
import torch

from dptsep.pit import best_order, pit, si_snr, snr
from dptsep.training.losses import LOSSES


@pytest.mark.parametrize("metric", [si_snr, snr])
@pytest.mark.parametrize("speakers", [2, 3, 4, 5])
def test_pit_agrees_with_brute_force(metric, speakers):
    torch.manual_seed(speakers)
    references = torch.randn(4, speakers, 200)
    estimates = torch.rand(4, speakers, speakers) @ references
    scores, orders = pit(metric, estimates, references)
    for estimate, reference, score, order in zip(estimates, references, scores, orders):
        totals = {p: metric(estimate[list(p)], reference).sum().item() for p in permutations(range(speakers))}
        assert tuple(order.tolist()) == max(totals, key=totals.get)
        assert score.sum().item() == pytest.approx(max(totals.values()), abs=1e-3)


def test_many_speakers_are_found_again():
    references, shuffle = torch.randn(2, 12, 400), torch.randperm(12)
    assert (pit(si_snr, references[:, shuffle], references)[1] == shuffle.argsort()).all()


def test_spare_columns_stay_unused():
    assert best_order(torch.tensor([[0.0, 5, 4], [0, 9, 1]])).tolist() == [2, 1]


def test_ratios_of_a_known_error():
    time = torch.arange(1000) * 2 * np.pi / 100
    reference, estimate = time.sin(), time.sin() + 0.1 * time.cos()
    assert si_snr(3 * estimate + 1, reference).item() == pytest.approx(20, abs=1e-3)
    assert snr(estimate, reference).item() == pytest.approx(20, abs=1e-3)
    assert snr(reference / 2, reference).item() == pytest.approx(6.0206, abs=1e-3)


@pytest.mark.parametrize("loss", LOSSES.values())
@pytest.mark.parametrize("silent", [[0], [0, 1]])
@pytest.mark.parametrize("scale", [0.0, 1.0])
def test_silence_keeps_loss_and_gradients_finite(loss, silent, scale):
    references = torch.randn(2, 2, 500)
    references[:, silent] = 0
    estimates = (scale * torch.randn(2, 2, 500)).requires_grad_()
    value = loss(estimates, references, references.sum(1))
    value.backward()
    assert value.isfinite() and estimates.grad.isfinite().all()


def test_snr_loss_wants_silence_for_a_silent_source():
    references = torch.stack([torch.randn(500), torch.zeros(500)])[None]
    losses = [
        LOSSES["snr"](references + leak * references.flip(1), references, references.sum(1))
        for leak in (0, 0.03, 0.3)
    ]
    assert losses[0] < losses[1] < losses[2]
