from pathlib import Path

import pytest
import torch

from dptsep import DptsepError, Separator
from dptsep.models.cost import costs
from dptsep.models.layers.facets import Router
from dptsep.pretrained.directory import save_model
from dptsep.pretrained.loading import load_model
from tests.helpers import REDUCED, agreement, small_config, small_model, voices


@pytest.mark.parametrize("name", REDUCED)
@torch.no_grad()
def test_padding_does_not_change_a_result(name):
    model, batch, lengths = small_model(name), torch.randn(3, 3000), [3000, 1234, 1234]
    for row, tracks, length in zip(batch, model(batch, torch.tensor(lengths)), lengths):
        assert agreement(tracks[:, :length], model(row[None, :length])[0]) > 80
        assert not tracks[:, length:].any()


@torch.no_grad()
def test_dropout_is_for_training_and_a_layer_can_have_its_own():
    model, mixture = small_model("dmt"), torch.randn(1, 2000)
    assert [layer.dropout.p for layer in model.blocks[0].intra] == [0.1, 0.02, 0.02]
    assert model.blocks[0].intra[0].norm.weight.unique().tolist() == pytest.approx([0.1])
    assert torch.equal(model(mixture), model(mixture))
    assert not torch.equal(model.train()(mixture), model(mixture))


@pytest.mark.parametrize(
    ("override", "shape"),
    [("chunk_hop=10", (11, 20)), ("chunk_hop=20", (6, 20)), ("chunk=null", (1, 100))],
)
def test_chunks_overlap_or_not_or_there_are_none(override, shape):
    model = small_model("dptnet", f"model.encoder.{override}")
    assert model.coder.encode(torch.randn(1, 808), None)[1].shape[1:3] == shape


@pytest.mark.parametrize(
    ("name", "override", "fault"),
    [
        ("live", "model.inter.0={name: window_attention}", "cannot use 'window_attention'"),
        ("live", "model.positions=sinusoidal", "cannot use 'sinusoidal'"),
        ("base", "model.inter.0={name: conformer}", "model.inter.0: 'conformer' is not one of attention, "),
        ("base", "model.inter.0={name: views, heads: 2}", "unknown key 'model.inter.0.heads'"),
        ("base", "train.loss=l1", "train.loss: 'l1' is not one of si_snr, snr"),
        ("transformer", "model.width=6", "heads of an even size"),
    ],
)
def test_parts_that_do_not_fit_are_named(name, override, fault):
    with pytest.raises(DptsepError, match=fault):
        small_config(name, override)


def test_costs_by_part():
    parts = costs(small_config("live").model)
    tokens = 251 / 4 * len(small_model("live").coder.position)
    assert parts["intra 1: swiglu"] == (7 * 16 * 16 + 16, 7 * 16 * 16 * tokens)
    assert parts["intra 2: attention"].multiply_adds == (4 * 16 + 2 * tokens * 4 / 251) * 16 * tokens
    assert parts["inter 2: recurrent"].multiply_adds == (4 * 96 * (16 + 96) + 96 * 16) * tokens
    assert sum(part.parameters for part in parts.values()) == sum(
        map(torch.numel, small_model("live").parameters())
    )


@pytest.fixture
def routed(cli):
    model = small_model("dmt", "model.norm.gain=1", "model.calibrated=true")
    for router in (module for module in model.modules() if isinstance(module, Router)):
        router.by_task.data.normal_(0, 3)
    save_model(model, Path("model"), "")
    return model


def test_the_task_is_chosen_on_loading(cli, routed, mix, small):
    mixture = voices(1).sum(0)
    usual, denoised, separated = (
        Separator.from_pretrained("model", precision="fp32", task=task)(mixture, 16000)
        for task in (None, "denoise", "separate")
    )
    assert agreement(usual, denoised) > 100 and agreement(usual, separated) < 50
    assert "not trained with a choice" in cli("separate", mix, "-m", small, "--task", "separate").err


@torch.no_grad()
def test_a_frozen_router_stands_at_its_mean_in_training(cli, routed):
    mixture, routers = torch.randn(1, 2000), [m for m in routed.modules() if isinstance(m, Router)]
    steps = torch.randn(5, 7, 16)
    for router in routers:
        for _ in range(700):
            shares = router.train()(steps, 1)
        torch.testing.assert_close(router.mean[1], shares.mean((0, 1)), atol=1e-3, rtol=0)
        router.eval().register_forward_hook(lambda router, _, shares: router.mean[1].expand_as(shares))
    save_model(routed, Path("model"), "")
    assert cli("export", "model", "frozen", "--freeze-router", "--task", "separate").code == 0
    frozen = load_model("frozen")
    assert frozen.config.inter[2].name == "feedforward"
    assert agreement(frozen(mixture), routed(mixture)) > 100
    assert "no router" in cli("export", "frozen", "again", "--freeze-router").err
