"""Random sequences of the commands that write, interleaved with a user's edits, in one directory.

No foreign file ever changes, and every result equals that of a fresh run or is refused in one line.
"""

import io
import random
import shutil
from contextlib import chdir
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

import pytest
import soundfile

from dptsep.pretrained.directory import save_model
from tests.helpers import read_files, small_model, voices, write_speakers
from tests.training.commands import build_command

STEP_COUNT = 40
FOREIGN_NAMES = [
    *("out/talk_s1.wav", "out/talk_s3.wav", "out/talk.rttm", "out/notes.txt", "rows.csv", "page.html"),
    *("data/valid/wav.scp", "data/test/text", "mixtures/train/s1/notes.txt", "estimates/scores.html"),
    *("copy/config.json", "copy/notes.txt", "exp/metrics.csv", "exp/model/notes.txt"),
]


class Command(NamedTuple):
    arguments: tuple[str, ...]
    patterns: tuple[str, ...]
    """Of the files that make up its result."""


def sample_command(rng):
    def choose(*alternatives):
        return rng.choice(alternatives).split()

    match rng.choice(["separate"] * 4 + ["prepare"] * 2 + ["train", "score", "export", "average", "inspect"]):
        case "separate":
            arguments = ["separate", "talk.wav", "-o", "out", "--model", *choose("model0", "model1")]
            arguments += choose("", "--speakers 1", "--speakers 3", "--rttm", "--residual", "--format flac")
            arguments += choose("", "--overwrite", "--overwrite", "--skip-existing")
            patterns = ["out/talk*"]
        case "prepare":
            arguments = ["prepare", "custom", "--source", "speakers", "--mixtures", "mixtures", "--jobs", "1"]
            arguments += ["--data", "data", *choose("--count 2", "--count 1", "--count 2 --speakers 1")]
            patterns = ["mixtures/*", "data/*"]
        case "train":
            overrides = ["train.max_steps=1", *choose("", "", "train.seed=5")]
            arguments = build_command("exp", *overrides, data="references")
            patterns = ["exp/model/model.safetensors", "exp/model/config.json"]
        case "score":
            target = rng.choice(["rows.csv", "rows.csv", "references/wav.scp"])
            arguments = ["score", "references", "estimates", "--jobs", "1", "--csv", target]
            arguments += choose("", "--report")
            patterns = [target, *["estimates/scores.html"] * ("--report" in arguments)]
        case "export":
            target = rng.choice(["copy", "copy", "model1", "exp/model"])
            arguments = ["export", *choose("model0", "model1"), target, *choose("", "--overwrite")]
            patterns = [f"{target}/model.safetensors", f"{target}/config.json"]
        case "average":
            arguments = ["average", "model0", "model1", "-o", "copy", *choose("", "--overwrite")]
            patterns = ["copy/model.safetensors", "copy/config.json"]
        case "inspect":
            arguments = [
                "inspect",
                "model0",
                "talk.wav",
                "--seconds",
                "0.1",
                "-o",
                "page.html",
                "--overwrite",
            ]
            patterns = ["page.html"]
    return Command(tuple(arguments), tuple(patterns))


@pytest.fixture(scope="module")
def input_versions(tmp_path_factory):
    """Two directories of inputs with the same names and sizes, and different audio."""
    directories = [tmp_path_factory.mktemp("inputs") for _ in range(2)]
    for directory, names in zip(directories, [("john", "linda"), ("linda", "cori")]):
        first, second = voices(0.6, names=names) / 2
        write_speakers(directory / "speakers")
        signals = {"talk": first + second, "speakers/speaker3/a": first, "references/wav": first + second}
        signals |= {"references/spk1": first, "estimates/u_s1": first + second / 4}
        signals |= {"references/spk2": second, "estimates/u_s2": second + first / 4}
        for name, samples in signals.items():
            (directory / name).parent.mkdir(exist_ok=True)
            soundfile.write(directory / f"{name}.wav", samples, 16000)
            if name.startswith("references"):
                (directory / f"{name}.scp").write_text(f"u {name}.wav\n")
        for index in range(2):
            model = small_model("base", "model.calibrated=true")
            next(model.parameters()).data += index / 100
            save_model(model, directory / f"model{index}", "")
    return directories


def read_result(command, foreign_files):
    """Comparable across runs: without the working directory, or the time in a float WAV's header."""
    result = {}
    for name, content in read_files(Path()).items():
        if name not in foreign_files and any(fnmatch(name, pattern) for pattern in command.patterns):
            if name.endswith(".wav"):
                result[name] = soundfile.read(io.BytesIO(content))[0].tobytes()
            else:
                result[name] = content.replace(bytes(Path.cwd()), b"")
    return result


@pytest.fixture
def run_fresh(cli, tmp_path_factory, fresh_results):
    def run(command, inputs):
        key = (
            tuple(word for word in command.arguments if word not in ("--overwrite", "--skip-existing")),
            inputs,
        )
        if key not in fresh_results:
            with chdir(shutil.copytree(inputs, tmp_path_factory.mktemp("fresh"), dirs_exist_ok=True)):
                assert cli(*command.arguments).code == 0
                fresh_results[key] = read_result(command, {})
        return fresh_results[key]

    return run


@pytest.fixture(scope="module")
def fresh_results():
    return {}


@pytest.mark.parametrize("seed", range(2))
def test_foreign_files_survive_and_results_are_fresh(cli, run_fresh, input_versions, seed):
    rng, foreign_files, history, success_count = random.Random(seed), {}, [], 0

    def write_foreign_file(name, content):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)
        foreign_files[name] = content
        history.append(f"write {name}")

    def select_inputs():
        inputs = rng.choice(input_versions)
        shutil.copytree(inputs, ".", dirs_exist_ok=True)
        foreign_files.update(read_files(inputs))
        history.append(f"copy {inputs.name}")
        return inputs

    inputs = select_inputs()
    for name in rng.sample(FOREIGN_NAMES, 4):
        write_foreign_file(name, b"the user's\n")

    for _ in range(STEP_COUNT):
        own_names = sorted(name for name in read_files(Path()) if name not in foreign_files)
        own_names = [name for name in own_names if not name.startswith(("exp/cache", "exp/tensorboard"))]
        action = rng.random()
        if action < 0.15:
            inputs = select_inputs()
        elif action < 0.22 and own_names:
            write_foreign_file(name := rng.choice(own_names), Path(name).read_bytes() + b"\n")
        elif action < 0.29 and own_names:
            Path(name := rng.choice(own_names)).unlink()
            history.append(f"delete {name}")

        command = sample_command(rng)
        result = cli(*command.arguments)
        history.append(f"dptsep {' '.join(command.arguments)}: {result.code} {result.err[:200]!r}")
        log = "\n".join(history)
        assert foreign_files.items() <= read_files(Path()).items(), log
        if result.code:
            assert result.code == 1 and result.err.count("\n") == 1, log
        else:
            actual = read_result(command, foreign_files)
            if "--skip-existing" in command.arguments and "out/talk.rttm" in actual:  # kept with its tracks
                command = command._replace(arguments=(*command.arguments, "--rttm"))
            assert actual == run_fresh(command, inputs), log
            success_count += 1
    assert success_count >= STEP_COUNT // 5, log
