import copy

import pytest
import torch

from dptsep.training.optimizers import OptimizerConfig
from dptsep.training.schedules import ScheduleConfig
from tests.helpers import agreement, small_model


def test_one_optimizer_takes_the_steps_of_torchs_two():
    start = small_model("base")
    ours, theirs = copy.deepcopy(start), copy.deepcopy(start)
    settings = OptimizerConfig(name="muon", lr=0.01, weight_decay=0.1)
    matrices, others = (group["params"] for group in settings.build(theirs).param_groups)
    optimizers = [
        settings.build(ours),
        torch.optim.Muon(matrices, 0.01, 0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, 0.01, (0.9, 0.99), weight_decay=0),
    ]
    for _ in range(3):
        for a, b in zip(ours.parameters(), theirs.parameters()):
            b.grad = torch.randn_like(b)
            a.grad = b.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for a, b, before in zip(ours.parameters(), theirs.parameters(), start.parameters()):
        assert agreement((a - before).detach(), (b - before).detach()) > 20  # Both round to bf16.


@pytest.mark.parametrize(
    ("step", "rate"),
    [
        (1, 0.2 * 64**-0.5 * 4000**-1.5),
        (4000, 0.2 * 64**-0.5 * 4000**-0.5),
        (40000, 4e-4),
        (40001, 4e-4 * 0.98),
    ],
)
def test_the_authors_schedule(step, rate):
    assert 4e-4 * ScheduleConfig(name="dptnet", warmup_steps=4000).compute_factor(step, 0) == pytest.approx(
        rate
    )


@pytest.mark.parametrize(
    ("name", "factors"),
    [("constant", [0.5, 1, 0.5]), ("cosine", [0.5, 0.5, 0.024472]), ("inverse_root", [0.5, 0.5, 1 / 3])],
)
def test_schedules(name, factors):
    schedule = ScheduleConfig(name=name, warmup_steps=100, cooldown=0.2)
    assert [schedule.compute_factor(*at) for at in ((50, 0), (400, 0.5), (900, 0.9))] == pytest.approx(
        factors, abs=1e-6
    )
