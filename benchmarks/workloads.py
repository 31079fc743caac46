"""The rows of the benchmark. Each side is a function that sets up, and returns the work to be timed."""

import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import numpy as np
import soundfile
from inputs import ROOT, SAMPLE_RATE, SCORED_COUNTS, build_asteroid_dptnet, read_voices

CALLS_ROW = "calls in mono, one command"
CLIENT_COUNT = 4
RESOURCES = ExitStack()
"""Closed after a side's last round."""


def get_device():
    from dptsep.utils.devices import select_device

    return select_device("auto")


def load_imported(size, directory, precision="auto"):
    from dptsep import Separator

    return Separator.from_pretrained(directory / f"{size}.bin", precision=precision)


def build_conv_tasnet():
    from asteroid.models import ConvTasNet

    return ConvTasNet(2, kernel_size=32, stride=16, sample_rate=SAMPLE_RATE)


def set_up_peer_forward(build_model, seconds, sample_rate, directory):
    import torch

    model = build_model().to(get_device()).eval()
    mixture = torch.from_numpy(read_voices(seconds, sample_rate).sum(0))[None]
    return torch.inference_mode()(lambda: model(mixture.to(get_device())).cpu())


def set_up_imported_call(size, seconds, directory):
    return partial(load_imported(size, directory), read_voices(seconds, 8000).sum(0), 8000)


def list_files(path):
    return sorted(path.iterdir()) if path.is_dir() else [path]


def set_up_python(name, directory):
    from dptsep import Separator

    separator, paths = Separator.from_pretrained(), list_files(directory / name)
    return lambda: [separator.separate_file(path, directory / "python", overwrite=True) for path in paths]


def set_up_server(name, directory):
    import httpx

    command = [sys.executable, "-m", "dptsep", "serve", "--port", "0"]
    server = RESOURCES.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    RESOURCES.callback(server.terminate)
    client = httpx.Client(base_url=re.search(r"http\S+", server.stdout.readline())[0], timeout=None)

    def separate_remotely(path):
        with path.open("rb") as file:
            url = f"/v1/jobs/{client.post('/v1/jobs', files={'file': file}).json()['id']}"
        start = time.perf_counter()
        while (job := client.get(url).json())["status"] in ("queued", "running"):
            time.sleep(min(0.02 + (time.perf_counter() - start) / 10, 1))
        for track in job["tracks"]:
            client.get(client.base_url.join(track["url"])).raise_for_status()
        client.delete(url)

    pool = RESOURCES.enter_context(ThreadPoolExecutor(CLIENT_COUNT))
    return lambda: list(pool.map(separate_remotely, list_files(directory / name)))


def set_up_training_step(size, seconds, directory, is_peer=False, recompute=False):
    import torch

    device = get_device()
    sources = torch.from_numpy(read_voices(seconds, 8000))[None].to(device)
    if is_peer:
        from asteroid.losses import PITLossWrapper, pairwise_neg_sisdr

        model, use_bf16 = build_asteroid_dptnet(size).to(device), False
        compute_loss = PITLossWrapper(pairwise_neg_sisdr)
    else:
        from dptsep.cli.common import keep_freed_memory
        from dptsep.training.losses import si_snr_loss
        from dptsep.utils.devices import has_fast_bf16

        keep_freed_memory()  # as `dptsep train` does
        model, use_bf16 = load_imported(size, directory).model.train(), has_fast_bf16(device)
        model.recompute = recompute
        compute_loss = partial(si_snr_loss, mixtures=sources.sum(1))
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)

    def run_step():
        with torch.autocast(device.type, torch.bfloat16, use_bf16):
            tracks = model(sources.sum(1))
        compute_loss(tracks, sources).backward()
        optimizer.step()
        optimizer.zero_grad()

    return run_step


def set_up_peer_scoring(count, directory):
    import warnings

    from asteroid.metrics import get_metrics

    def read_signals(pattern, index, names):
        return np.stack([soundfile.read(directory / pattern.format(index, name))[0] for name in names])

    def score_mixtures():
        warnings.simplefilter("ignore")
        for index in range(count):
            mixture, *sources = read_signals("sources/{}_{}.wav", index, ("mix", "s1", "s2"))
            tracks = read_signals("tracks/{}_{}.wav", index, ("s1", "s2"))
            get_metrics(mixture, np.stack(sources), tracks, SAMPLE_RATE, ["si_sdr", "sdr", "pesq", "stoi"])

    return score_mixtures


def define_command(*arguments, launcher=(), subdirectory="."):
    """A side that runs `python -m dptsep`, which takes the package from its working directory if it can."""
    command = [*launcher, sys.executable, "-m", "dptsep", *arguments]
    return lambda directory: partial(
        subprocess.run, command, cwd=directory / subdirectory, check=True, stdout=subprocess.DEVNULL
    )


ROWS = {
    CALLS_ROW: {
        "dptsep 0.1.0": define_command("separate", "../calls", "--overwrite", subdirectory="release"),
        "dptsep": define_command("separate", "calls", "--overwrite"),
    }
}
for seconds in (10, 60):
    ROWS[f"`base`, unbroken speech, {seconds} s"] = {
        "Conv-TasNet, forward only": partial(set_up_peer_forward, build_conv_tasnet, seconds, SAMPLE_RATE),
        "dptsep, file to files": partial(set_up_python, f"{seconds}.wav"),
    }
for size, seconds in (("paper's size", 1), ("paper's size", 4), ("recipe size", 1), ("recipe size", 4)):
    ROWS[f"DPTNet, {size}, {seconds} s"] = {
        "Asteroid": partial(set_up_peer_forward, partial(build_asteroid_dptnet, size), seconds, 8000),
        "dptsep": partial(set_up_imported_call, size, seconds),
    }
for size, seconds in (("paper's size", 1), ("recipe size", 4)):
    ROWS[f"training step, {size}, {seconds} s"] = {
        "Asteroid": partial(set_up_training_step, size, seconds, is_peer=True),
        "dptsep": partial(set_up_training_step, size, seconds),
        "dptsep, `train.recompute`": partial(set_up_training_step, size, seconds, recompute=True),
    }
for count in SCORED_COUNTS:
    ROWS[f"scoring, {count} mixtures"] = {
        "Asteroid": partial(set_up_peer_scoring, count),
        "`dptsep score`": define_command("score", f"data{count}", "tracks"),
    }
for label, name in (("1 s", "1.wav"), ("200 files of 2 s", "short"), ("an hour", "hour.wav")):
    ROWS[f"interfaces, {label}"] = {
        "command line": define_command("separate", name, "--overwrite"),
        "Python": partial(set_up_python, name),
        "server": partial(set_up_server, name),
    }
ROWS["interfaces, 200 files of 2 s"]["recipe"] = define_command(
    "separate", "short_data", "--out", "recipe", "--overwrite", launcher=[ROOT / "recipes/shard.sh"]
)
