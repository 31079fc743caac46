"""Time training steps, and the mixer's part of them. Prints one line of JSON."""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import torch
import typer

from dptsep.data.simulation.resources import Augmentation
from dptsep.training.checkpoint import TrainingState
from dptsep.training.config import load_config
from dptsep.training.distributed import launch
from dptsep.training.run import DataPaths, Run
from dptsep.utils.devices import select_device


def time_calls(function, count):
    """Seconds per call, including the work that it leaves queued on a GPU."""
    synchronize = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    synchronize()
    start = time.perf_counter()
    for _ in range(count):
        function()
    synchronize()
    return (time.perf_counter() - start) / count


def main(
    config: Path,
    corpus: Annotated[Path, typer.Argument(help="Has train/, valid/, noise/, music/ and rirs/.")],
    overrides: Annotated[list[str] | None, typer.Argument()] = None,
    steps: int = 20,
) -> None:
    settings, device = load_config(config, overrides or ()), select_device("auto")
    augmentation = Augmentation(*([corpus / name] for name in Augmentation._fields))
    paths = DataPaths([corpus / "train"], [corpus / "valid"], augmentation=augmentation)
    with tempfile.TemporaryDirectory() as directory:
        run = Run(settings, paths, Path(directory), None)
        trainer, batches = run.build_trainer(launch(device, 1, 1), TrainingState())
        time_calls(lambda: trainer.train_step(batches), 3)
        print("warmed up", file=sys.stderr, flush=True)
        step_seconds = time_calls(lambda: trainer.train_step(batches), steps)
        mixer_seconds = time_calls(lambda: next(batches), steps // 4 + 1)
    result = {
        "device": torch.cuda.get_device_name()
        if device.type == "cuda"
        else f"{torch.get_num_threads()} threads",
        "step_ms": round(1000 * step_seconds, 1),
        "mixer_ms": round(1000 * mixer_seconds, 1),
        "audio_seconds_per_second": round(settings.data.batch_size * settings.data.seconds / step_seconds, 1),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    typer.run(main)
