import json
import shutil

import pytest
import safetensors.torch
import torch

from dptsep import DptsepError
from dptsep.pretrained.directory import load_weights, save_model
from dptsep.pretrained.loading import BUNDLED, load_model
from tests.helpers import REDUCED, read_files, small_model


@pytest.mark.parametrize("name", REDUCED)
def test_a_saved_model_comes_back(tmp_path, name):
    model, mixture = small_model(name), torch.randn(1, 900)
    save_model(model, tmp_path / "model", "")
    assert torch.equal(load_model(tmp_path / "model")(mixture), model(mixture))


def test_bundled_models_are_small():
    assert max(path.stat().st_size for path in BUNDLED.glob("*/*.safetensors")) < 10e6


def edit_config(change):
    def edit(folder):
        values = json.loads((folder / "config.json").read_text())
        change(values)
        (folder / "config.json").write_text(json.dumps(values))

    return edit


def poison(folder):
    weights = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    safetensors.torch.save_file(
        weights | {"coder.position": weights["coder.position"] / 0}, folder / "model.safetensors"
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (edit_config(lambda values: values.update(format_version=2)), "needs a newer dptsep"),
        (edit_config(lambda values: values["model"].update(width=32)), "do not fit"),
        (edit_config(lambda values: values["model"].update(colour=1)), "unknown key 'colour'"),
        (lambda folder: (folder / "config.json").write_text("[" * 100_000), "not valid JSON"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"x" * 99), "cannot read the weights"),
        (lambda folder: (folder / "model.safetensors").unlink(), "cannot read the weights"),
        (poison, "not finite"),
    ],
)
def test_a_damaged_folder(tmp_path, small, damage, message):
    damage(shutil.copytree(small, tmp_path / "model"))
    with pytest.raises(DptsepError, match=message):
        load_model(tmp_path / "model")


def test_experiment_directory_names_its_model(tmp_path, small):
    shutil.copytree(small, tmp_path / "model")
    assert load_model(tmp_path).config == load_model(small).config


def test_integer_buffers_are_loaded():
    trained, fresh = torch.nn.BatchNorm1d(2), torch.nn.BatchNorm1d(2)
    trained(torch.randn(4, 2))
    load_weights(fresh, trained.state_dict(), "test")
    assert fresh.num_batches_tracked == 1


def test_saving_again_keeps_added_files_and_an_edited_card(tmp_path):
    save_model(small_model("base"), tmp_path, "first")
    for name in ("README.md", "notes.txt"):
        (tmp_path / name).write_text("mine")
    save_model(small_model("live"), tmp_path, "second")
    assert load_model(tmp_path).config.causal
    assert (tmp_path / "README.md").read_text() == (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("target", ["trained", "foreign.onnx"])
def test_export_overwrites_only_an_earlier_export(cli, tmp_path, small, target):
    save_model(small_model("live"), tmp_path / "trained", "")
    (tmp_path / "foreign.onnx").write_text("mine")
    expected = read_files(tmp_path)
    assert "was not written by this command" in cli("export", small, target, "--overwrite").err
    assert read_files(tmp_path) == expected
    assert [cli("export", small, "copy", *options).code for options in ([], [], ["--overwrite"])] == [0, 1, 0]
