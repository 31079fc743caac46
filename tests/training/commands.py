"""Short training commands, and reading their results."""

import csv
from pathlib import Path

import torch

from tests.helpers import REDUCED, SPEECH

QUICK = ["data.seconds=0.5", "data.valid_mixtures=2", "train.log_every=1", "train.schedule.warmup_steps=3"]


def build_command(exp, *arguments, config="base", data=None, device="cpu", option="--train"):
    train, valid = (data, data) if data else (SPEECH / "valid", SPEECH / "test")
    paths = [option, train, "--valid", valid, "--exp", exp, "--device", device]
    return list(map(str, ["train", config, *paths, *REDUCED.get(config, []), *QUICK, *arguments]))


def read_column(exp, name):
    rows = csv.DictReader(Path(exp, "metrics.csv").read_text().splitlines())
    return [float(row[name]) for row in rows if row[name]]


def read_weights(exp):
    checkpoint = torch.load(Path(exp, "last.ckpt"), weights_only=True)
    return torch.cat([x.flatten() for key in ("modules", "averaged") for x in checkpoint[key].values()])
