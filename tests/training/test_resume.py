import csv
import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from dptsep.pretrained.loading import load_model
from dptsep.training.trainer import Trainer
from tests.helpers import ROOT, make_data
from tests.training.commands import build_command, read_column, read_weights

KILL_WHILE_SAVING = """
import os, torch, dptsep.cli
from dptsep.utils import files
sync = files.sync
def kill_before_rename(path):
    if path.read_bytes().startswith(b"PK") and torch.load(path)["dptsep"]["state"]["step"] == 11:
        os.truncate(path, 100), os.kill(os.getpid(), 9)
    sync(path)
files.sync = kill_before_rename
dptsep.cli.main()
"""


def test_kill_during_a_checkpoint_changes_nothing(cli):
    settings = ["train.max_steps=20", "train.save_minutes=0", "train.accumulate=2", "train.si_snr_steps=14"]
    settings += ["train.max_minutes=null", "model.dropout=0.1", "data.mixing.conversation=0.5"]
    killed = subprocess.run([sys.executable, "-c", KILL_WHILE_SAVING, *build_command("killed", *settings)])
    assert killed.returncode == -signal.SIGKILL
    assert cli(*build_command("killed", *settings)).code == cli(*build_command("whole", *settings)).code == 0
    assert json.loads(Path("killed/runs.json").read_text())[1]["from_step"] == 10
    assert torch.equal(read_weights("killed"), read_weights("whole"))
    assert read_column("killed", "loss") == read_column("whole", "loss")
    assert load_model("whole/model").config.calibrated


def test_resuming_is_for_the_same_network_and_data(cli, tmp_path):
    cli(*build_command("exp", "train.max_steps=2"))
    assert "another network" in cli(*build_command("exp", "model.blocks=2")).err
    assert "other data" in cli(*build_command("exp", data=make_data(tmp_path / "data"))).err
    assert cli(*build_command("exp", "train.max_steps=2")).code == 0 and len(read_column("exp", "loss")) == 2
    assert cli(*build_command("exp", "train.max_steps=4")).code == 0 and len(read_column("exp", "loss")) == 4


def snapshot_files(directory):
    paths = (path for path in Path(directory).rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in paths if not {".dptsep", "cache"} & set(path.parts)}


def assert_refused(cli, command, message):
    before = snapshot_files("exp")
    result = cli(*command)
    assert result.code == 1 and message in result.err and result.err.count("\n") == 1
    assert snapshot_files("exp") == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_saves_a_checkpoint(cli, monkeypatch, number):
    train_step, settings = Trainer.train_step, ["train.max_steps=5", "train.max_minutes=null"]

    def interrupt_third_step(self, batches):
        if self.state.step == 2:
            signal.raise_signal(number)
        train_step(self, batches)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "train_step", interrupt_third_step)
        assert cli(*build_command("exp", *settings)).code == 130
    assert cli(*build_command("exp", *settings)).code == cli(*build_command("whole", *settings)).code == 0
    assert json.loads(Path("exp/runs.json").read_text())[1]["from_step"] == 3
    assert torch.equal(read_weights("exp"), read_weights("whole"))


def test_missing_checkpoint_does_not_restart_a_finished_run(cli):
    cli(*build_command("exp", "train.max_steps=1"))
    Path("exp/last.ckpt").unlink()
    assert_refused(cli, build_command("exp", "train.max_steps=1"), "last.ckpt: is missing")


@pytest.mark.parametrize(
    "name", ["config.yaml", "metrics.csv", "runs.json", "last.ckpt", "model/config.json"]
)
def test_foreign_files_are_not_replaced(cli, name):
    Path("exp/model").mkdir(parents=True)
    Path("exp", name).write_text("mine\n")
    assert_refused(cli, build_command("exp", "train.max_steps=1"), f"{name}: already exists")


def test_resume_keeps_the_users_files_and_edits(cli):
    cli(*build_command("exp", "train.max_steps=1"))
    Path("exp/model/notes.txt").write_text("mine")
    edited = "# edited\n" + Path("exp/config.yaml").read_text().replace("max_steps: 1\n", "max_steps: 9\n")
    Path("exp/config.yaml").write_text(edited)
    assert "at step 9 of 9" in cli(*build_command("exp", config="exp/config.yaml")).err
    assert Path("exp/model/notes.txt").read_text() == "mine" and Path("exp/config.yaml").read_text() == edited


def test_finished_experiment_refuses_other_settings_and_content(cli, small, tmp_path):
    data = make_data(tmp_path / "data")
    command = build_command("exp", "train.max_steps=2", data=data)
    cli(*command)
    assert_refused(cli, [*command, "--init", small], "another --init")
    assert_refused(cli, [*command, "train.loss=si_snr"], "another value of train.loss")
    assert_refused(cli, [*command, "train.optimizer.lr=1"], "another value of train.optimizer.lr")
    assert_refused(cli, [*command, "train.max_steps=1"], "has trained 2 steps")
    assert cli(*command, "train.log_every=7").code == 0
    shutil.copy(data / "audio/u1_a.wav", data / "audio/u0_a.wav")  # of the same size
    assert_refused(cli, command, "other data")


def test_full_disk_is_one_line(cli, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_bytes = Path.write_bytes
    monkeypatch.setattr(
        Path, "write_bytes", lambda path, x: fail() if x[:2] == b"PK" else write_bytes(path, x)
    )
    result = cli(*build_command("exp", "train.max_steps=1"))
    assert (result.code, result.err) == (1, "dptsep: No space left on device\n")


def test_experiment_of_release_0_1_resumes(cli):
    """Commit 99b5bb7 trained it for 3 steps; `continued.csv` is its own result after 5."""
    released = ROOT / "tests/training/released"
    shutil.copytree(released / "exp", "exp")
    data = make_data(Path("data"), 2, 0.5)
    options = ["--train", data, "--valid", data, "--exp", "exp", "--device", "cpu"]
    assert "at step 3 of 3" in cli("train", "exp/config.yaml", *options).err
    assert cli("train", "exp/config.yaml", *options, "train.max_steps=5").code == 0
    expected = list(csv.DictReader((released / "continued.csv").read_text().splitlines()))
    assert read_column("exp", "loss") == pytest.approx([float(row["loss"]) for row in expected], abs=0.01)
    assert read_column("exp", "valid_si_snri")[-1] == pytest.approx(
        float(expected[-1]["valid_si_snri"]), abs=0.01
    )
    assert "at step 5," in Path("exp/model/README.md").read_text()
