import subprocess
import sys
import tarfile

import pytest
import soundfile
import torch

from dptsep.audio.reader import read_mono
from dptsep.pit import si_snr
from dptsep.pretrained.loading import load_model
from tests.helpers import ROOT, SPEECH, voices

RECIPE = ROOT / "egs/open_speech"


@pytest.fixture
def corpus(tmp_path):
    directory = tmp_path / "a corpus"
    for name in ("noise", "music", "rirs"):
        (directory / name).mkdir(parents=True)
        soundfile.write(directory / name / "a.wav", voices(1).sum(0), 16000)
    (directory / "train").symlink_to(SPEECH / "valid")
    (directory / "valid").symlink_to(SPEECH / "test")
    return directory


def test_packed_corpus_unpacks_to_the_same_recordings(tmp_path, corpus):
    soundfile.write(corpus / "noise/empty.wav", [], 16000)
    subprocess.run(
        [sys.executable, RECIPE / "pack.py", corpus, tmp_path / "pack", "--megabytes", "0.12"], check=True
    )
    parts = list((tmp_path / "pack").iterdir())
    assert len(parts) > 1 and max(part.stat().st_size for part in parts) <= 120_000
    for part in parts:
        with tarfile.open(part) as archive:
            archive.extractall(tmp_path / "unpacked")
    assert len(list(tmp_path.glob("unpacked/**/*.opus"))) == 6 + 9 + 3
    assert (tmp_path / "unpacked/rirs/a.wav").read_bytes() == (corpus / "rirs/a.wav").read_bytes()
    original, packed = (
        torch.from_numpy(read_mono(path, 16000)[0])
        for path in (corpus / "noise/a.wav", tmp_path / "unpacked/noise/a.wav.opus")
    )
    assert si_snr(packed, original) > 12


def test_recipe_trains_models_of_the_bundled_shapes(tmp_path, corpus):
    overrides = ["train.max_steps=1", "data.seconds=0.3", "data.batch_size=1", "data.valid_mixtures=1"]
    overrides += ["data.mixing.rooms=1", "data.mixing.corpus_weights={}"]
    command = [RECIPE / "run.sh", "--corpus", corpus, "--work", tmp_path, "--ngpu", "0", *overrides]
    subprocess.run(command, check=True)
    for name, directory in (("base", "large/early_exit"), ("live", "live/model")):
        assert load_model(tmp_path / "exp" / directory).config == load_model(name).config
    assert load_model(tmp_path / "exp/large/model").config.blocks == 12
    assert "equal error rate" in (tmp_path / "exp/speaker_embedding/model/README.md").read_text()
    assert subprocess.run(command, capture_output=True, text=True).stderr.count("already done") == 3
