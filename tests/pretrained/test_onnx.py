from pathlib import Path

import pytest
import torch

from dptsep import Separator
from dptsep.pretrained.directory import save_model
from dptsep.pretrained.loading import load_model
from tests.helpers import REDUCED, ROOT, SPARSE_LAYERS, agreement, small_model, voices

LONG_CONTEXT = [
    "model.positions=sinusoidal_2d",
    "model.inter=[{name: window_attention, radius: 4}, {name: linear_attention},"
    " {name: two_level_attention, group: 5}, {name: memory_attention},"
    f" {', '.join(SPARSE_LAYERS)}]",
]
UNCHUNKED = [
    "model.encoder.chunk=null",
    "model.inter=[]",
    "model.positions=sinusoidal",
    "model.encoder.stride=16",
]


@pytest.mark.parametrize(
    "config",
    [*([name] for name in REDUCED if name != "mini"), ["transformer", *LONG_CONTEXT], ["dptnet", *UNCHUNKED]],
    ids=lambda config: "-".join(config[:2]),
)
@torch.no_grad()
def test_onnx_agrees_at_any_length(cli, config):
    model = small_model(*config)
    save_model(model, Path("model"), "")
    result = cli("export", "model", "model.onnx")
    assert (result.code, result.out, result.err) == (0, "", "")
    assert str(ROOT).encode() not in Path("model.onnx").read_bytes()
    exported = load_model("model.onnx")
    for length in (5, 3000, 50001):
        mixture = torch.randn(2, length)
        assert agreement(exported(mixture), model(mixture)) > 80
    mixture = voices(8, 22050).sum(0)
    assert (
        agreement(Separator(exported)(mixture, 22050), Separator(model, "cpu", "fp32")(mixture, 22050)) > 60
    )
    assert "already exists" in cli("export", "model", "model.onnx").err


def test_int8_is_close(cli):
    """With LSH attention, whose constant rotations must stay unquantized."""
    model = small_model("base", "model.inter.1={name: lsh_attention}")
    save_model(model, Path("model"), "")
    assert cli("export", "model", "model.onnx", "--int8").code == 0
    mixture = torch.from_numpy(voices(1).sum(0))[None]
    assert 25 < agreement(load_model("model.onnx")(mixture), model(mixture).detach()) < 80
