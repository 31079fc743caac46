"""The examples of docs/pipelines.md, as they stand."""

import re

import jiwer
import numpy as np
import pytest
import soundfile
import torch

from dptsep.audio.reader import read_mono
from dptsep.pit import si_snr_improvement
from tests.helpers import ROOT, SPEECH


def run_example(title):
    page, names = (ROOT / "docs/pipelines.md").read_text(), {}
    for heading in ("# In a pipeline", f"## {title}"):
        exec(re.search(rf"{heading}\n.*?```python\n(.*?)```", page, re.DOTALL)[1], names)
    return names


@pytest.fixture
def sources(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    said = [read_mono(SPEECH / f"test/{name}/{name}00.opus", 44100)[0] for name in ("john", "linda")]
    sources = np.stack([np.pad(voice, (0, max(map(len, said)) - len(voice))) for voice in said])
    soundfile.write("mix.wav", np.outer(sources.sum(0), [1, 0.8]), 44100)
    return torch.from_numpy(sources)


@pytest.mark.parametrize("library", ["soundfile", "librosa", "torchaudio"])
def test_audio_from(library, sources):
    pytest.importorskip(library)  # torchaudio has no build for CPU-only torch 2.13.
    tracks = run_example(library)["tracks"]
    assert isinstance(tracks, torch.Tensor) == (library == "torchaudio")
    assert si_snr_improvement(torch.as_tensor(tracks), sources, sources.sum(0)).min() > 6


def test_whisper_gives_each_speakers_words(sources, asr_model):
    heard = [
        " ".join(re.findall(r"\w+", text.lower())) for text in run_example("Whisper")["transcripts"].values()
    ]
    assert len(heard) == 2
    for sentence in (ROOT / "egs/mini/sentences.txt").read_text().splitlines()[1:3]:
        assert min(jiwer.wer(" ".join(re.findall(r"\w+", sentence.lower())), text) for text in heard) < 0.35
