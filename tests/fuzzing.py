"""Mutated lists, configs and model folders. Each must be read, or refused with a `DptsepError`.

The tests try a few hundred. For a long run: python -m tests.fuzzing lists|configs|models MINUTES
"""

import json
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
from itertools import count
from pathlib import Path

import numpy as np
import torch
import yaml

from dptsep import DptsepError, Separator
from dptsep.data.corpora import librimix
from dptsep.data.directory import read_directory
from dptsep.data.validation import validate_directory
from dptsep.models.network import DPTNet
from dptsep.pretrained.directory import save_model
from dptsep.separate.inputs import collect_inputs
from dptsep.training.config import load_config
from tests.helpers import REDUCED, make_data, small_config, small_model

TOKENS = [*"\0\r\n\t \ufeff\u2028\x85|,;\"'#:-[]{}/\\~?", "..", "*a", "&a", "<<:", "---", "!!binary", "!!set"]
TOKENS += ["nan", "inf", "-1", "0", "1e400", "1e300", "1e-320", "0x7f", "1_0", "NaN", "null", "2027-13-45"]
TOKENS += ["\\ud800", "!!timestamp", "9" * 30, "9" * 5000, "x" * 300, "x" * 200_000, "[" * 3000]
VALUES = [None, True, -1, 0, 1, 2, 3, 7, 64, 4096, 2**31, 10**400, 0.5, 1e-30, 1e300, np.nan, "", "x", "\0"]
VALUES += [
    [],
    {},
    [[]],
    [1],
    [[1, 1]],
    {"name": []},
    {1: 2},
    "learned",
    "views",
    "experts",
    "global",
    "rotary",
]


def mutate_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        start = rng.randrange(min(len(content), rng.choice([2000, 10**9])) + 1)
        other = rng.randrange(len(content) + 1)
        choices = [
            b"",
            rng.randbytes(1),
            content[other : other + 60],
            *(t.encode() for t in rng.sample(TOKENS, 5)),
        ]
        content[start : start + rng.choice([0, 0, 1, 1, 4, 30, 10**9])] = rng.choice(choices)
    return bytes(content)


def mutate_tree(tree, rng):
    """One value somewhere in it is replaced or dropped."""
    if not tree or not isinstance(tree, dict | list) or rng.random() < 0.05:
        return rng.choice(VALUES)
    tree, key = tree.copy(), rng.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    tree[key] = mutate_tree(tree[key], rng)
    if rng.random() < 0.05:
        del tree[key]
    return tree


def lists(folder):
    make_data(folder, 2, 0.05)
    (folder / "segments").write_text("u0 u0 0.00 0.02\nu1 u1 0.01 -1\n")
    (folder / "mix.csv").write_text(
        "mixture_ID,source_1_path,source_1_gain,source_2_path,source_2_gain,noise_path,noise_gain\n"
        "a_b,x/a.flac,0.5,x/b.flac,0.25,tt/n.wav,1.5\n"
    )
    originals = {path: path.read_bytes() for path in sorted(folder.iterdir()) if path.is_file()}

    def attempt(rng):
        victim = rng.choice(list(originals))
        for path, content in originals.items():
            path.write_bytes(mutate_bytes(content, rng) if path == victim else content)
        if victim.suffix == ".csv":
            return librimix.read_list(victim, 2)
        validate_directory(folder, False, 1)
        return collect_inputs([str(folder)]), [utterance.read() for utterance in read_directory(folder)]

    return attempt


def configs(folder):
    trees = [small_config(name).model_dump(mode="json") for name in REDUCED]

    def attempt(rng):
        tree, way = rng.choice(trees), rng.randrange(3)
        text = yaml.safe_dump(mutate_tree(tree, rng) if way == 0 else tree, default_flow_style=None).encode()
        (folder / "c.yaml").write_bytes(mutate_bytes(text, rng) if way == 1 else text)
        override = mutate_bytes(b"model.inter.0={name: attention, heads: 2}", rng).decode(
            errors="surrogateescape"
        )
        config = load_config(folder / "c.yaml", [override] * (way == 2))
        with torch.device("meta"):
            return DPTNet(config.model)

    return attempt


def models(folder):
    for name in REDUCED:
        save_model(small_model(name), folder / name, "")
    originals = {path: path.read_bytes() for path in sorted(folder.glob("*/[cm]*"))}

    def attempt(rng):
        path = rng.choice(list(originals))
        if path.suffix == ".json" and rng.random() < 0.7:
            path.write_text(json.dumps(mutate_tree(json.loads(originals[path]), rng)))
        else:
            path.write_bytes(mutate_bytes(originals[path], rng))
        try:
            return Separator.from_pretrained(path.parent, "cpu")(np.sin(np.arange(400.0)), 16000)
        finally:
            path.write_bytes(originals[path])

    return attempt


READERS = {"lists": lists, "configs": configs, "models": models}


def is_read(attempt, seed):
    try:
        attempt(random.Random(seed))
    except DptsepError:
        return False
    return True


def main(name, minutes):
    """For minutes of processor time, within 6 GB, and 10 s an input."""
    resource.setrlimit(resource.RLIMIT_AS, (6 * 2**30, 6 * 2**30))
    signal.signal(signal.SIGPROF, signal.default_int_handler)
    faults, read = set(), 0
    with tempfile.TemporaryDirectory() as folder:
        attempt, end = READERS[name](Path(folder)), time.process_time() + 60 * float(minutes)
        for seed in count():
            signal.setitimer(signal.ITIMER_PROF, 10)
            try:
                read += is_read(attempt, seed)
            except (Exception, KeyboardInterrupt) as error:
                if (place := str(traceback.extract_tb(error.__traceback__)[-1])) not in faults:
                    print(f"seed {seed}: {traceback.format_exc()[-1500:]}", flush=True)
                faults.add(place)
            if time.process_time() > end:
                break
    print(f"{seed + 1} inputs, {read} read, {len(faults)} kinds of fault")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main(*sys.argv[1:])
