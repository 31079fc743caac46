"""Each fast form against the plain one."""

import pytest
import torch
import torch.nn.functional as F

from dptsep import Separator
from dptsep.models.kernels import Linear, Lstm, OverNeighbours, attend
from dptsep.models.state import neighbours
from tests.helpers import REDUCED, agreement, small_model, voices


@pytest.mark.parametrize("causal", [False, True])
def test_a_convolution_is_the_linear_layer_over_neighbours(causal):
    layer, x = OverNeighbours(16, 24, causal, bias=True), torch.randn(40, 50, 16)
    torch.testing.assert_close(layer(x), F.linear(neighbours(x, causal, None, 0), layer.weight, layer.bias))


@torch.inference_mode()
def test_a_large_product_of_a_transposed_input():
    layer, x = Linear(64, 48), torch.randn(90, 64, 30).mT
    torch.testing.assert_close(layer(x), x @ layer.weight.T + layer.bias)


@torch.inference_mode()
def test_an_lstm_step_by_step():
    lstm, x = Lstm(8, 12, batch_first=True), torch.randn(5, 9, 8)
    _, past = lstm(x[:, :6])
    steps, state = lstm(x[:, 6:], past)
    whole, final = lstm(x)
    torch.testing.assert_close((steps, state), (whole[:, 6:], final))


@pytest.mark.parametrize("shift", [0, 30, -30, 500, -500])
@torch.inference_mode()
def test_attention_in_bf16_with_scores_of_any_size(shift):
    query, key, value = torch.randn(3, 9, 2, 200, 16).bfloat16()
    query[..., 0], key[..., 0] = 4, shift  # which moves every score by `shift`
    exact = F.scaled_dot_product_attention(query.float(), key.float(), value.float())
    plain = (query / 4 @ key.mT).softmax(-1) @ value
    assert agreement(attend(query, key, value).float(), exact) > agreement(plain.float(), exact) - 5


@pytest.mark.parametrize("name", [name for name in REDUCED if name != "live"])
def test_tiles_give_the_result_of_the_whole(name, two_threads):
    separator = Separator(small_model(name), "cpu", "fp32")
    mixture = voices(5, separator.sample_rate).sum(0)
    whole = separator.model(torch.from_numpy(mixture)[None])[0].detach()
    assert agreement(separator.backend.separate_batch(mixture[None])[0], whole) > 90
