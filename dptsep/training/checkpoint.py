"""`last.ckpt`: all that a run needs to resume."""

import io
import pickle
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch

from dptsep.errors import DptsepError

FORMAT_VERSION = 2


@dataclass
class TrainingState:
    step: int = 0
    seconds: float = 0.0
    best_score: float | None = None
    best_step: int = 0
    validations_since_best: int = 0
    pretrained: bool = False
    """The run began as a trained model, not from random weights."""


class Checkpoint(NamedTuple):
    state: TrainingState
    tensors: dict[str, Any]
    """The state dicts `modules`, `averaged`, `optimizer` and `scaler`."""
    format_version: int = FORMAT_VERSION
    """Of the file that it was read from."""


def serialize_checkpoint(checkpoint: Checkpoint) -> bytes:
    header = {"format_version": FORMAT_VERSION, "state": asdict(checkpoint.state)}
    buffer = io.BytesIO()  # With a file, torch reports a full disk as an internal assertion.
    torch.save({"dptsep": header, **checkpoint.tensors}, buffer)
    return buffer.getvalue()


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
        header = content.pop("dptsep")
    except (RuntimeError, pickle.UnpicklingError, EOFError, KeyError):
        raise DptsepError(f"{path}: damaged; use a new --exp, with --init {path.parent / 'model'}") from None
    if header["format_version"] == 1:
        return _migrate_version_1(header["standing"], content)
    if header["format_version"] != FORMAT_VERSION:
        raise DptsepError(f"{path}: format version {header['format_version']} needs a newer dptsep")
    return Checkpoint(TrainingState(**header["state"]), content)


def _migrate_version_1(state: dict[str, Any], content: dict[str, Any]) -> Checkpoint:
    """Version 1 is a checkpoint of Lightning's `Trainer`."""

    def select_weights(prefix: str) -> dict[str, Any]:
        weights = content["state_dict"].items()
        return {f"model.{name.removeprefix(prefix)}": x for name, x in weights if name.startswith(prefix)}

    tensors = {
        "modules": select_weights("model."),
        "averaged": select_weights("averaged."),
        "optimizer": content["optimizer_states"][0],
        "scaler": content.get("MixedPrecision", {}),
    }
    best_score = state["best_si_snri"] if state["best_step"] else None
    fields = (
        state["steps"],
        state["seconds"],
        best_score,
        state["best_step"],
        state["since_best"],
        state["warm"],
    )
    return Checkpoint(TrainingState(*fields), tensors, format_version=1)
