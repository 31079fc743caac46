"""Token routing against its dense definition, and the sparse and low-rank layers in a whole network."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from dptsep import DptsepError
from dptsep.models.layers import LAYERS, Context, Site
from dptsep.pit import si_snr_improvement
from tests.helpers import SPARSE_LAYERS, small_config, small_model, voices


def build_experts(**settings):
    torch.manual_seed(0)
    return LAYERS["experts"](name="experts", hidden=6, experts=4, **settings).build(Site(8)).double()


@pytest.mark.parametrize("top_k", [1, 2, 4])
def test_token_routing_equals_its_dense_definition(top_k):
    layer, x = build_experts(routing="token", top_k=top_k), torch.randn(2, 9, 8).double()
    probabilities = (layer.router.choice(x) + layer.router.by_task[0]).softmax(-1)
    weights = probabilities * (probabilities >= probabilities.sort().values[..., -top_k, None])
    expected = torch.einsum("ste,stew->stw", weights, layer.out(layer.up(x).relu()).view(2, 9, 4, 8))
    actual = layer(x, Context())
    torch.testing.assert_close(actual, expected)
    gradients = (torch.autograd.grad(y.square().sum(), layer.parameters()) for y in (actual, expected))
    torch.testing.assert_close(*gradients)


def test_token_routing_skips_the_other_experts():
    flop_counts = []
    for routing in ("soft", "token"):
        with FlopCounterMode(display=False) as counter:
            build_experts(routing=routing)(torch.randn(1, 10, 8).double(), Context())
        flop_counts.append(counter.get_total_flops())
    assert flop_counts[0] - flop_counts[1] == 3 * (2 * 10 * 6 * 8)


@pytest.mark.parametrize(
    ("settings", "message"),
    [("top_k: 2", "needs routing: token"), ("routing: token, top_k: 5", "must not exceed")],
)
def test_invalid_top_k_is_rejected(settings, message):
    with pytest.raises(DptsepError, match=message):
        small_config("base", f"model.inter.0={{name: experts, {settings}}}")


@pytest.mark.parametrize("layer", SPARSE_LAYERS)
def test_layer_learns_alone(layer):
    """The rest of the network is frozen. The first step runs in bf16 and with recomputation."""
    model = small_model("base", f"model.inter=[{layer}]").train().requires_grad_(False)
    parameters = list(model.blocks[0].inter.requires_grad_().parameters())
    sources = torch.from_numpy(voices(1)[None, :, 8000:])
    mixture, optimizer, losses = sources.sum(1), torch.optim.Adam(parameters, 1e-2), []
    for step in range(12):
        optimizer.zero_grad()
        model.recompute = step == 0
        with torch.autocast("cpu", enabled=step == 0):
            tracks = model(mixture)
        losses.append(-si_snr_improvement(tracks.float(), sources, mixture).mean())
        losses[-1].backward()
        assert all(parameter.grad.isfinite().all() and parameter.grad.any() for parameter in parameters)
        optimizer.step()
    assert losses[-1] < losses[0] - 0.1
