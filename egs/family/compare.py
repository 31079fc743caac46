"""Train each config for the same number of steps, and print the table of docs/family.md."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from timeit import timeit
from typing import Annotated

import torch
import typer

from dptsep import Separator
from dptsep.data.simulation.config import MixingConfig
from dptsep.data.simulation.resources import open_store
from dptsep.data.simulation.rooms import RirTable
from dptsep.data.simulation.specs import SpecSampler
from dptsep.data.simulation.store import decode_entries
from dptsep.data.speakers import find_speakers
from dptsep.models.attractor import present
from dptsep.models.cost import costs
from dptsep.pit import si_snr_improvement
from dptsep.training.batches import build_simulated_source

CONF = Path(__file__).parents[2] / "conf"
RATE, MIXTURES, ROUNDS = 16000, 200, 7

SIZE = ["model.width=32", "model.blocks=4"]
ALIKE = [
    "data.seconds=2.032",
    "data.batch_size=3",
    "train.loss=si_snr",
    "train.average=0",
    "train.recompute=false",
]
ALIKE += ["train.optimizer={name: muon, lr: 3.0e-3, weight_decay: 0.05}", "train.schedule={cooldown: 0.5}"]
BASE = ["base", "model.intra.0.hidden=64", "model.inter.0.hidden=64"]
PAPER = ["model.intra.1.hidden=48", "model.inter.1.hidden=48", f"model.sample_rate={RATE}"]
PAPER += ["model.encoder={name: learned, filters: 128, kernel: 32, stride: 16, chunk: 64, chunk_hop: 32}"]
TRANSFORMER = ["transformer", "model.intra.1.hidden=128", "model.inter.1.hidden=128"]
DMT = ["dmt", "model.intra.2.hidden=32", "model.inter.2.hidden=32", "data.mixing={}"]
ATTENTION_KINDS = ("window", "linear", "two_level", "memory", "linformer", "lsh", "block_sparse")
SNR_LATER = ["train.loss=snr", "train.si_snr_steps=1500"]

ROWS = {
    "base": BASE,
    "base, another seed": [*BASE, "train.seed=1"],
    "base, distilled": [*BASE, "distill.teacher=base"],
    "live": ["live", *BASE[1:], "model.inter.1.hidden=48", *SNR_LATER],
    "dptnet": ["dptnet", *PAPER],
    "transformer": TRANSFORMER,
    "dmt": DMT,
    "dmt, token routing": [*DMT, "model.intra.2.routing=token", "model.inter.2.routing=token"],
    "attractor": ["attractor", *BASE[1:], *SNR_LATER],
} | {
    f"base, {name}": [*BASE, f"model.inter.1.name={name}"]
    for name in (f"{kind}_attention" for kind in ATTENTION_KINDS)
}


def train(row, folder, common):
    """On one thread. A run that is finished is passed over."""
    config, *overrides = ROWS[row]
    command = [sys.executable, "-m", "dptsep", "train", CONF / f"{config}.yaml", "--exp", folder]
    subprocess.run(
        [*command, *SIZE, *ALIKE, *overrides, *common], env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True
    )


def examples(speech, voices):
    clean = MixingConfig(speed=0, tilt_db=0, same_corpus=1)
    options = {"sample_rate": RATE, "speaker_count": voices, "length": 4 * RATE, "seed": 0}
    source = build_simulated_source(
        SpecSampler(clean, {"speech": speech}, RirTable(), **options), 1, torch.device("cpu")
    )
    return ((batch.mixtures[0], batch.sources[0]) for batch in islice(source.iterate(), MIXTURES))


@torch.inference_mode()
def improvement(model, mixture, sources):
    """An attractor is told the number of speakers, and gives its likeliest tracks."""
    tracks, presence = model.estimate(mixture[None], model.context())
    if presence is not None:
        tracks = tracks[:, presence[0].topk(len(sources)).indices]
    return si_snr_improvement(tracks[0], sources, mixture).mean().item()


@torch.inference_mode()
def counting_accuracy(model, speech, voices):
    presences = [
        model.estimate(mixture[None], model.context()).presence for mixture, _ in examples(speech, voices)
    ]
    return (present(torch.cat(presences)).sum(1) == voices).float().mean().item()


def speeds(separators, speech):
    """Times real time on 24 s: each one's best of several turns, so that a busy spell hits none alone."""
    recording = torch.cat([mixture for mixture, _ in islice(examples(speech, 2), 6)])
    works = [partial(separator, recording, RATE) for separator in separators]
    rounds = [[timeit(work, number=1) for work in works] for _ in range(ROUNDS)]
    return [len(recording) / RATE / min(seconds) for seconds in zip(*rounds)]


def measure(folder, model, speed, speech):
    pairs = list(examples(speech, 2))
    counted = [f"{counting_accuracy(model, speech, n):.0%}" for n in (1, 2, 3) if model.attractor]
    return [
        f"{sum(improvement(model, *pair) for pair in pairs) / len(pairs):.2f}",
        f"{sum(part.parameters for part in costs(model.config).values()) / 1e6:.2f} M",
        (folder / "metrics.csv").read_text().splitlines()[-1].split(",")[0],
        f"{speed:.0f}x",
        ", ".join(counted),
    ]


def main(
    train_speakers: Path,
    valid_speakers: Path,
    exp: Path,
    steps: int = 2000,
    jobs: int = 2,
    only: Annotated[list[str] | None, typer.Option(help="A row's name; may repeat.")] = None,
) -> None:
    folders = {row: exp / row.replace(", ", "-").replace(" ", "_") for row in only or ROWS}
    common = [
        "--train",
        train_speakers,
        "--valid",
        valid_speakers,
        "--device",
        "cpu",
        f"data.cache='{exp}/cache'",
    ]
    common += [f"train.max_steps={steps}", "train.max_minutes=null", "train.valid_every=1000000"]
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(lambda row: train(row, folders[row], [*common, "data.valid_mixtures=10"]), folders))
    torch.set_num_threads(1)
    speech = open_store(find_speakers([valid_speakers]), decode_entries, RATE, exp / "cache")
    print("| Config | SI-SNRi, dB | Parameters | Steps | Real time on a core | Counts 1, 2, 3 right |")
    print("|---|---|---|---|---|---|")
    separators = [Separator.from_pretrained(folder / "model", "cpu") for folder in folders.values()]
    for (row, folder), separator, speed in zip(folders.items(), separators, speeds(separators, speech)):
        print("|", " | ".join([row, *measure(folder, separator.model, speed, speech)]), "|", flush=True)


if __name__ == "__main__":
    typer.run(main)
