"""Signals, small networks and data directories for the tests."""

import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import torch

from dptsep.audio.reader import read_mono
from dptsep.data.directory import write_directory
from dptsep.models.network import DPTNet
from dptsep.training.config import load_config

ROOT = Path(__file__).parents[1]
SPEECH = ROOT / "egs/mini/speech"
DPTSEP = [sys.executable, "-m", "dptsep"]

SMALL = ["model.width=16", "model.blocks=1", "model.intra.0.hidden=16", "model.inter.0.hidden=16"]
SMALL_PAPER = [
    *("model.width=16", "model.blocks=1", "model.intra.1.hidden=16", "model.inter.1.hidden=16"),
    *("model.encoder.filters=32", "model.encoder.kernel=16", "model.encoder.stride=8"),
    *("model.encoder.chunk=20", "model.encoder.chunk_hop=10"),
]
REDUCED = {"base": SMALL, "live": SMALL, "mini": SMALL, "dptnet": SMALL_PAPER}
REDUCED |= dict.fromkeys(("transformer", "dmt", "attractor"), SMALL[:2])
SPARSE_LAYERS = [
    "{name: linformer_attention, rank: 4}",
    "{name: lsh_attention, buckets: 4, chunk: 4}",
    "{name: block_sparse_attention, block: 3, global_blocks: 2}",
    "{name: experts, hidden: 16, routing: token}",
]


@cache
def _speech(name, rate):
    return np.concatenate([read_mono(path, rate)[0] for path in sorted(SPEECH.glob(f"*/{name}/*"))])


def voices(seconds, rate=16000, names=("john", "linda")):
    """(speakers, time)"""
    return np.stack([np.resize(_speech(name, rate), round(seconds * rate)) for name in names])


def agreement(estimate, reference):
    """The plain SNR in dB, over everything."""
    estimate, reference = np.asarray(estimate, float), np.asarray(reference, float)
    assert estimate.shape == reference.shape
    return 10 * np.log10(np.square(reference).sum() / (np.square(estimate - reference).sum() + 1e-300))


def small_config(name, *overrides):
    return load_config(ROOT / f"conf/{name}.yaml", [*REDUCED[name], *overrides])


def small_model(name, *overrides):
    torch.manual_seed(0)
    return DPTNet(small_config(name, *overrides).model).eval()


def make_data(folder, count=3, seconds=1.0, rate=16000):
    """A data directory in `folder`, with its audio."""
    (folder / "audio").mkdir(parents=True)
    rows = []
    for index, sources in enumerate(np.split(voices(count * seconds, rate), count, 1)):
        paths = [folder / f"audio/u{index}_{name}.wav" for name in ("mix", "a", "b")]
        for path, signal in zip(paths, (sources.sum(0), *sources)):
            soundfile.write(path, signal, rate, "FLOAT")
        rows.append((f"u{index}", paths[0], paths[1:]))
    write_directory(folder, rows)
    return folder


def write_speakers(directory, speaker_count=6):
    """A subdirectory per speaker, each with a tenth of a second of its own tone."""
    for index in range(speaker_count):
        (directory / f"speaker{index}").mkdir(parents=True)
        tone = 0.1 * np.sin(np.arange(1600) * np.pi * (index + 1) / 8)
        soundfile.write(directory / f"speaker{index}/a.wav", tone, 16000)
    return directory


def read_files(directory):
    """The content of every file by relative path, without dptsep's records."""
    paths = [path for path in directory.rglob("*") if path.is_file() and ".dptsep" not in path.parts]
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
