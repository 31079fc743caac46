import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from dptsep.errors import DptsepError
from dptsep.training.distributed import select_environment
from dptsep.utils.devices import select_device
from tests.helpers import DPTSEP, make_data
from tests.training.commands import build_command, read_column


def run_with_torchrun(arguments):
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        f"--master-port={find_free_port()}",
    ]
    subprocess.run([*launcher, "-m", "dptsep", *arguments, "--devices", "2"], check=True)


def run_as_two_slurm_nodes(arguments):
    job = {"SLURM_NTASKS": "2", "SLURM_NTASKS_PER_NODE": "1", "SLURM_NNODES": "2", "SLURM_LOCALID": "0"}
    job |= {"SLURM_JOB_NAME": "train", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(find_free_port())}
    tasks = [
        subprocess.Popen(
            [*DPTSEP, *arguments, "--num-nodes", "2"],
            env=os.environ | job | {"SLURM_PROCID": node, "SLURM_NODEID": node},
        )
        for node in "01"
    ]
    assert [task.wait() for task in tasks] == [0, 0]


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def run_with_own_launcher(arguments):
    subprocess.run([*DPTSEP, *arguments, "--devices", "2"], check=True)


def run_with_accumulation(arguments):
    subprocess.run([*DPTSEP, *arguments, "train.accumulate=2"], check=True)


@pytest.mark.parametrize(
    "run_in_halves", [run_with_own_launcher, run_with_torchrun, run_as_two_slurm_nodes, run_with_accumulation]
)
def test_two_halves_equal_one_large_batch(cli, tmp_path, run_in_halves):
    data = make_data(tmp_path / "data", 5)
    settings = [
        "train.max_steps=6",
        "train.precision=fp32",
        "train.optimizer.name=adamw",
        "train.max_minutes=null",
    ]
    run_in_halves(build_command("two", *settings, "data.batch_size=2", data=data))
    cli(*build_command("one", *settings, "data.batch_size=4", data=data))
    for name in ("loss", "valid_si_snri"):
        assert read_column("two", name) == pytest.approx(read_column("one", name), abs=1e-3)
    assert len(json.loads(Path("two/runs.json").read_text())) == 1


@pytest.mark.parametrize("variables", [{"SLURM_NTASKS": "1", "SLURM_STEP_ID": "0"}, {"SLURM_NTASKS": "8"}])
def test_single_slurm_task_starts_its_own_processes(monkeypatch, variables):
    for name, value in (variables | {"SLURM_JOB_ID": "7"}).items():
        monkeypatch.setenv(name, value)
    assert not select_environment(2, 1).creates_processes_externally


def test_slurm_task_count_must_match_the_devices(monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "3")
    with pytest.raises(DptsepError, match="Slurm started 3 tasks, but --devices x --num-nodes is 2"):
        select_environment(2, 1)


def test_slurm_checkpoint_of_another_run_is_ignored(cli, monkeypatch):
    cli(*build_command("other", "train.max_steps=2"))
    Path("other/last.ckpt").rename("hpc_ckpt_1.ckpt")
    for name in ("SLURM_NTASKS", "SLURM_JOB_ID", "SLURM_STEP_ID"):
        monkeypatch.setenv(name, "1")
    assert cli(*build_command("exp", "train.max_steps=2")).code == 0
    assert read_column("exp", "loss") == read_column("other", "loss")


def test_device_selection_prefers_accelerators_and_allocates_nothing_on_cuda(monkeypatch):
    allocations = []
    monkeypatch.setattr(torch, "zeros", lambda *_, device: allocations.append(device.type))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert [select_device(name).type for name in ("auto", "cuda")] == ["mps", "cuda"]
    assert allocations == ["mps"]
