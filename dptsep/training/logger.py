"""A run's metrics: to `metrics.csv`, to TensorBoard, and to standard error."""

import re
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from dptsep.utils.files import write_text

METRICS_FILE = "metrics.csv"
TRAINING_COLUMNS = ("minutes", "loss", "gradient_norm", "lr")


def is_metrics_file(path: Path) -> bool:
    """Whether the file has a logger's header, and a step at the start of each row."""
    header = ",".join(["step", *TRAINING_COLUMNS])
    return bool(re.fullmatch(rb"%b,.*(\n\d.*)*\n?" % header.encode(), path.read_bytes()))


class Logger:
    def __init__(self, directory: Path, first_step: int, metric_names: Sequence[str]) -> None:
        """Rows from `first_step` on, which a killed run wrote after its last checkpoint, are dropped."""
        self.path, self.columns = directory / METRICS_FILE, (*TRAINING_COLUMNS, *metric_names)
        rows = self.path.read_text().splitlines(keepends=True)[1:] if self.path.exists() else []
        kept = [row for row in rows if row.endswith("\n") and int(row.split(",")[0]) < first_step]
        write_text(self.path, ",".join(["step", *self.columns]) + "\n" + "".join(kept))
        self.board = SummaryWriter(directory / "tensorboard", purge_step=first_step)
        self.console = Console(stderr=True, highlight=False, soft_wrap=True)
        columns = (*Progress.get_default_columns(), TimeElapsedColumn())
        self.bar = Progress(*columns, console=self.console, disable=not self.console.is_terminal)
        self.bar_id = self.bar.add_task("training", total=1)

    def __enter__(self) -> Self:
        self.bar.start()
        # TensorBoard's thread hands a write error to this one, and would also print its traceback.
        self.excepthook = hook = threading.excepthook
        threading.excepthook = lambda args: None if isinstance(args.exc_value, OSError) else hook(args)
        return self

    def __exit__(self, *_: object) -> None:
        if not self.bar.disable:
            self.bar.stop()
        try:
            self.board.close()
        finally:
            threading.excepthook = self.excepthook

    def log_metrics(
        self, step: int, progress: float, metrics: Mapping[str, float], score: str | None
    ) -> None:
        """`score` describes the result of a validation."""
        cells = [f"{metrics[name]:.6g}" if name in metrics else "" for name in self.columns]
        with self.path.open("a") as file:
            file.write(",".join([str(step), *cells]) + "\n")
        for name, value in metrics.items():
            self.board.add_scalar(name, value, step)
        line = f"step {step}  loss {metrics['loss']:.2f}" if "loss" in metrics else f"step {step}"
        self.bar.update(self.bar_id, completed=progress, description=line)
        if score:
            self.console.print(f"{line}  validation {score}")
        elif self.bar.disable:
            self.console.print(f"{line}  {progress:.0%}")

    def log_audio(self, step: int, signals: Mapping[str, Tensor], sample_rate: int) -> None:
        for name, signal in signals.items():
            self.board.add_audio(name, signal / signal.abs().max().clamp(min=1e-9), step, sample_rate)
