"""An experiment directory: what was run, on what, and whether a run may continue there."""

import json
import platform
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
import yaml
from filelock import FileLock, Timeout
from torch import nn

from dptsep.errors import DptsepError
from dptsep.pretrained.directory import WEIGHTS, check_model_directory, write_model_directory
from dptsep.training.card import build_card
from dptsep.training.checkpoint import Checkpoint, TrainingState, read_checkpoint, serialize_checkpoint
from dptsep.training.config import Config
from dptsep.training.history import Inputs, check_same_experiment, check_same_settings
from dptsep.training.logger import METRICS_FILE, is_metrics_file
from dptsep.training.tasks.base import Task
from dptsep.utils.files import atomic_write, write_text
from dptsep.utils.outputs import RECORD_DIRECTORY, OutputFile

MODEL_NAMES = ("model", "early_exit")


def format_config(config: Mapping[str, Any]) -> str:
    return yaml.safe_dump(config, sort_keys=False, default_flow_style=None)


class Experiment:
    def __init__(self, directory: Path, config: Config) -> None:
        self.directory, self.config = directory, config
        self.checkpoint_path, self.history_path = directory / "last.ckpt", directory / "runs.json"
        self.runs: list[dict[str, Any]] = []

    @property
    def cache_directory(self) -> Path:
        return self.config.data.cache or self.directory / "cache"

    @contextmanager
    def lock(self) -> Iterator[None]:
        (self.directory / RECORD_DIRECTORY).mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.directory / RECORD_DIRECTORY / "train.lock").acquire(timeout=0)
        except Timeout:
            raise DptsepError(f"{self.directory}: another run is training here") from None
        with lock:
            yield

    def open(self) -> Checkpoint | None:
        """The checkpoint to resume from, if any. Raises if a run would replace a foreign or finished file."""
        runs, is_resuming = self._read_history(), self.checkpoint_path.exists()
        if runs and not is_resuming and (self.directory / "model" / WEIGHTS).exists():
            raise DptsepError(
                f"{self.checkpoint_path}: is missing, so the run cannot resume; "
                f"use a new --exp, with --init {self.directory / 'model'}"
            )
        names = (
            "runs.json",
            "last.ckpt",
            "config.yaml",
            METRICS_FILE,
            *(f"{n}/{WEIGHTS}" for n in MODEL_NAMES),
        )
        for path in (self.directory / name for name in names):
            if path.exists() and (not runs or (path.name == METRICS_FILE and not is_metrics_file(path))):
                raise DptsepError(
                    f"{path}: already exists and is not this experiment's; choose another --exp"
                )
        for name in MODEL_NAMES:
            check_model_directory(self.directory / name, adopt_legacy=is_resuming)
        self.runs = runs if is_resuming else []
        return read_checkpoint(self.checkpoint_path) if is_resuming else None

    def check_continuation(self, inputs: Inputs, state: TrainingState) -> None:
        check_same_experiment(self.directory, self.runs[-1], self.config, inputs)
        if self.is_finished(state):
            check_same_settings(self.directory, self.runs[-1], self.config, state.step)

    def is_finished(self, state: TrainingState) -> bool:
        train = self.config.train
        has_stalled = train.patience is not None and state.validations_since_best >= train.patience
        return has_stalled or train.compute_progress(state.step, state.seconds) >= 1

    def record_run(self, inputs: Inputs, from_step: int) -> None:
        config = self.config.model_dump(mode="json")
        versions = {name: version(name) for name in ("dptsep", "lightning", "numpy")}
        run = {
            "command": shlex.join(sys.argv),
            "from_step": from_step,
            **inputs._asdict(),
            "versions": {"python": platform.python_version(), "torch": torch.__version__, **versions},
            "config": config,
        }
        if self.runs:  # A resumed run need not repeat --init.
            run |= {key: self.runs[-1].get(key) for key in ("init", "init_fingerprint")}
        earlier_texts = [format_config(earlier["config"]).encode() for earlier in self.runs]
        self.runs.append(run)
        write_text(self.history_path, json.dumps(self.runs, indent=2) + "\n")
        path = self.directory / "config.yaml"
        output = OutputFile(path, overwrite=True, is_legacy_file=lambda _: path.read_bytes() in earlier_texts)
        if not output.outputs.is_foreign(path):  # An edited config stays; `runs.json` has the resolved one.
            output.write_text(format_config(config))

    def save_checkpoint(self, checkpoint: Checkpoint) -> None:
        with atomic_write(self.checkpoint_path) as temporary_path:
            temporary_path.write_bytes(serialize_checkpoint(checkpoint))

    def save_models(
        self, task: Task, modules: nn.ModuleDict, state: TrainingState, scores: list[float]
    ) -> None:
        """`scores` are the task's validation metrics, of which the first ones belong to its exports."""
        for (name, (config, module)), score in zip(task.export(modules, state.step).items(), scores):
            title = self.directory.absolute().name + f" ({name})" * (name != "model")
            card = build_card(title, self.config, self.runs[-1], state, task.metric_format.format(score))
            write_model_directory(
                self.directory / name, config, module, card, adopt_legacy=len(self.runs) > 1
            )

    def _read_history(self) -> list[dict[str, Any]]:
        """Empty unless `runs.json` is dptsep's."""
        try:
            runs = json.loads(self.history_path.read_bytes())
            return runs if all(run.keys() >= {"config", "data", "init"} for run in runs) else []
        except (FileNotFoundError, ValueError, TypeError, AttributeError):
            return []
