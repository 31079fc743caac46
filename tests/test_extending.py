"""The code on the page about extending, as a package that is installed."""

import re
import tomllib
from pathlib import Path

import pytest
import torch

from dptsep import DptsepError
from dptsep.pretrained.loading import load_model
from tests.helpers import ROOT, SPEECH, agreement


def test_the_pages_parts_train_separate_and_export(cli, mix, monkeypatch, tmp_path):
    code = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL))
    (site := tmp_path / "site/my_parts-1.0.dist-info").mkdir(parents=True)
    (site / "METADATA").write_text("Name: my-parts\nVersion: 1.0\n")
    with (site / "entry_points.txt").open("w") as file:
        for group, points in tomllib.loads(code["toml"])["project"]["entry-points"].items():
            print(
                f"[{group}]", *(f"{name} = {target}" for name, target in points.items()), sep="\n", file=file
            )
    (site.parent / "my_parts.py").write_text(code["python"])
    Path("mine.yaml").write_text(code["yaml"])

    with monkeypatch.context() as installed:
        installed.syspath_prepend(site.parent)
        places = ["--train", SPEECH / "valid", "--valid", SPEECH / "test", "--exp", "exp"]
        assert cli("train", "mine.yaml", *places, "train.max_steps=2", "data.valid_mixtures=1").code == 0
        assert cli("separate", mix, "-m", "exp/model").code == 0
        assert cli("export", "exp/model", "mine.onnx").code == 0
        model, mixture = load_model("exp/model"), torch.randn(1, 777)
        assert model.config.calibrated and model.blocks[0].inter[0].layer.kernel_size == (7,)
        assert agreement(load_model("mine.onnx")(mixture), model(mixture).detach()) > 80
    with pytest.raises(DptsepError, match=r"'frames' is not one of bands, learned; if a package adds it"):
        load_model("exp/model")
