import os
import sys
from types import SimpleNamespace

import pytest
import soundfile
import torch
from hypothesis import settings

from dptsep import Separator
from dptsep.cli import main
from dptsep.pretrained.directory import save_model
from tests.helpers import small_model, voices

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]  # noqa: PTH120


@pytest.fixture
def cli(capfd, monkeypatch, tmp_path):
    """Run the command line in this process, from a scratch folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["dptsep", *map(str, arguments)])
        capfd.readouterr()
        with pytest.raises(SystemExit) as end:
            main()
        out, err = capfd.readouterr()
        return SimpleNamespace(code=end.value.code or 0, out=out, err=err)

    return run


@pytest.fixture
def two_threads():
    """The suite runs on one thread for each process, so a test of sharing work asks for more."""
    usual = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(usual)


@pytest.fixture(scope="session")
def base():
    return Separator.from_pretrained(device="cpu", precision="fp32")


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """The folder of a fast, untrained model."""
    folder = tmp_path_factory.mktemp("small") / "model"
    save_model(small_model("base", "model.calibrated=true"), folder, "# small\n")
    return folder


@pytest.fixture
def mix(tmp_path):
    soundfile.write(tmp_path / "mix.wav", voices(2).sum(0), 16000)
    return tmp_path / "mix.wav"


@pytest.fixture(scope="session")
def asr_model():
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download("openai/whisper-tiny", "config.json")
    except OSError:
        pytest.skip("needs the Hugging Face Hub")
    return "openai/whisper-tiny"
