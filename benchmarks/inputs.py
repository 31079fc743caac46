"""The files and the peers' models that the benchmarks work on."""

import subprocess
from pathlib import Path

import numpy as np
import soundfile

ROOT = Path(__file__).parents[1]
SPEECH = ROOT / "egs/mini/speech/train"
RELEASE_COMMIT = "99b5bb7"
SAMPLE_RATE = 16000
SIZES = {
    "paper's size": {"kernel_size": 2, "stride": 1, "chunk_size": 250, "n_repeats": 6, "ff_hid": 128},
    "recipe size": {"kernel_size": 16, "stride": 8, "chunk_size": 100, "n_repeats": 2, "ff_hid": 256},
}
SCORED_COUNTS = (10, 100)


def read_voices(seconds, sample_rate):
    """Two speakers who talk all the time: (2, time)"""
    from dptsep.audio.reader import read_mono

    speakers = [sorted((SPEECH / name).iterdir()) for name in ("john", "linda")]
    speech = [np.concatenate([read_mono(path, sample_rate)[0] for path in paths]) for paths in speakers]
    return np.stack([np.resize(signal, seconds * sample_rate) for signal in speech])


def build_asteroid_dptnet(size):
    import torch
    from asteroid.models import DPTNet

    torch.manual_seed(0)
    return DPTNet(2, n_filters=64, mask_act="sigmoid", **SIZES[size])


def write_conversation(path, sources, seconds):
    """Turns of 3 s with pauses of 2 s, which is about the density of a telephone call."""
    turns = sources.reshape(2, -1, 3 * SAMPLE_RATE)
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1) as file:
        for index in range(seconds // 5):
            file.write(np.pad(turns[index % 2, index // 2 % turns.shape[1]], (0, 2 * SAMPLE_RATE)))


def prepare_inputs(directory):
    import torch

    from dptsep.data.directory import write_directory

    for size in SIZES:
        torch.save(build_asteroid_dptnet(size).serialize(), directory / f"{size}.bin")
    voices = read_voices(420, SAMPLE_RATE)
    for seconds in (1, 10, 60):
        soundfile.write(directory / f"{seconds}.wav", voices[:, : seconds * SAMPLE_RATE].sum(0), SAMPLE_RATE)
    write_conversation(directory / "hour.wav", voices, 3600)
    for name in ("short", "sources", "tracks"):
        (directory / name).mkdir()
    short_paths = [directory / f"short/{index}.wav" for index in range(200)]
    for path, mixture in zip(short_paths, voices.sum(0).reshape(-1, 2 * SAMPLE_RATE)):
        soundfile.write(path, mixture, SAMPLE_RATE)
    write_directory(directory / "short_data", [(path.stem, path, []) for path in short_paths])
    rows = []
    for index in range(max(SCORED_COUNTS)):
        sources = voices[:, index * 30000 :][:, : 4 * SAMPLE_RATE]
        paths = [directory / f"sources/{index}_{name}.wav" for name in ("mix", "s1", "s2")]
        for path, signal in zip(paths, (sources.sum(0), *sources)):
            soundfile.write(path, signal, SAMPLE_RATE)
        for number, track in enumerate(sources + 0.2 * sources[::-1], 1):
            soundfile.write(directory / f"tracks/{index}_s{number}.wav", track, SAMPLE_RATE)
        rows.append((str(index), paths[0], paths[1:]))
    for count in SCORED_COUNTS:
        write_directory(directory / f"data{count}", rows[:count])


def prepare_calls(calls, directory):
    """The recordings in mono, and the source of the release."""
    from dptsep.audio.finding import find_audio
    from dptsep.audio.reader import read_mono

    (directory / "calls").mkdir()
    for path in find_audio(calls):
        soundfile.write(directory / f"calls/{path.stem}.wav", *read_mono(path))
    archive = directory / "release.tar"
    subprocess.run(
        ["git", "archive", "--prefix=release/", "-o", archive, RELEASE_COMMIT], cwd=ROOT, check=True
    )
    subprocess.run(["tar", "-xf", archive], cwd=directory, check=True)
