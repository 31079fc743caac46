"""What release 0.1 (commit 99b5bb7) wrote still opens, and the commands that wrote it can be run again.

`released` holds that commit's output for `PREPARE` with `--count 2`, with `{root}` for the working directory,
and its forward pass of `MODEL`.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from dptsep.data.directory import read_directory
from dptsep.pretrained.loading import load_model
from tests.helpers import ROOT, agreement, read_files, write_speakers

RELEASED, MODEL = ROOT / "tests/released", ROOT / "tests/training/released/exp/model"
PREPARE = ["prepare", "custom", "--source", "speakers", "--rate", "8k", "--jobs", "1"]


@pytest.fixture
def released_corpus(tmp_path):
    write_speakers(tmp_path / "speakers")
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    for path in tmp_path.glob("data/*/*.scp"):
        path.write_text(path.read_text().replace("{root}", str(tmp_path)))


def test_released_model_directory_gives_the_same_output(cli):
    assert cli("export", MODEL, "exported").code == 0
    for directory in (MODEL, Path("exported")):
        output = load_model(directory)(torch.sin(torch.arange(400.0) ** 1.5 / 40)[None])
        assert agreement(output.detach(), np.load(RELEASED / "model_output.npy")) > 80


def test_released_corpus_opens_and_is_reproduced(cli, released_corpus):
    assert cli("validate", "data/train", "--jobs", 1).out == "data/train: 2 utterances, 0 faults\n"
    lists = read_files(Path("data"))
    mixtures = {name: content for name, content in read_files(Path("mixtures")).items() if ".wav" in name}
    assert cli(*PREPARE, "--count", 2, "--mixtures", "mixtures", "--data", "data").code == 0
    assert read_files(Path("data")) == lists and read_files(Path("mixtures")) == mixtures


def test_released_corpus_takes_a_new_count_and_keeps_added_files(cli, released_corpus):
    added = shutil.copy("speakers/speaker0/a.wav", "mixtures/train/s1/mine.wav")
    assert cli(*PREPARE, "--count", 1, "--mixtures", "mixtures", "--data", "data").code == 0
    assert len(read_directory(Path("data/train"))) == 1 and Path(added).exists()
