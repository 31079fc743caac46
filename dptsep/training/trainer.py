"""The one training loop: steps, the clock, validation, checkpoints and stopping."""

import math
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import cast

import torch
from lightning.fabric import Fabric
from torch import Tensor, nn

from dptsep.errors import DptsepError
from dptsep.training.batches import Batch, BatchSource
from dptsep.training.checkpoint import Checkpoint, TrainingState
from dptsep.training.experiment import Experiment
from dptsep.training.logger import Logger
from dptsep.training.step import GradientStep
from dptsep.training.tasks.base import Task
from dptsep.training.updater import Updater
from dptsep.utils.devices import has_fast_bf16

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@contextmanager
def defer_interrupts() -> Iterator[list[int]]:
    """Collect the first SIGINT or SIGTERM in the yielded list. A second one interrupts at once."""
    received: list[int] = []

    def handle(number: int, _: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    previous = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class Trainer:
    def __init__(
        self,
        task: Task,
        experiment: Experiment,
        validation: BatchSource,
        fabric: Fabric,
        state: TrainingState,
    ) -> None:
        self.task, self.experiment, self.validation, self.fabric = task, experiment, validation, fabric
        self.config, self.state, device = experiment.config.train, state, fabric.device
        precision = self.config.precision
        if precision == "auto":
            precision = "bf16" if has_fast_bf16(device) else "fp32"
        is_compiled = device.type == "cuda" if self.config.compile is None else self.config.compile
        task.modules.to(device).train()
        self.gradient_step = GradientStep(
            task, device, DTYPES[precision], is_compiled and self.config.cuda_graph
        )
        self.updater = Updater(task, self.config, self.gradient_step.scaler)
        if is_compiled:
            task.compile()
        self.logger: Logger | None = None
        self.losses: list[Tensor] = []

    @property
    def progress(self) -> float:
        return self.config.compute_progress(self.state.step, self.state.seconds)

    def fit(self, batches: Iterator[Batch]) -> None:
        """Train until the budget is spent. After an interrupt, save and raise `KeyboardInterrupt`."""
        config, state = self.config, self.state
        if self.fabric.is_global_zero:
            first_step = state.step + 1 if state.step else 0
            self.logger = Logger(self.experiment.directory, first_step, self.task.metric_names)
        with self.logger or nullcontext(), defer_interrupts() as interrupts:
            if not state.step:
                self._save_checkpoint()
                self._log(self._validate())
            start_time, saved_seconds = time.monotonic() - state.seconds, state.seconds
            while not self.experiment.is_finished(state):
                self.train_step(batches)
                state.seconds, is_interrupted = self._agree(time.monotonic() - start_time, bool(interrupts))
                is_validating = self.progress >= 1 or state.step % config.valid_every == 0
                if is_validating or state.step % config.log_every == 0:
                    self._log(self._validate() if is_validating else {})
                if (
                    is_validating
                    or is_interrupted
                    or state.seconds - saved_seconds >= 60 * config.save_minutes
                ):
                    self._save_checkpoint()
                    saved_seconds = state.seconds
                if is_interrupted:
                    raise KeyboardInterrupt

    def train_step(self, batches: Iterator[Batch]) -> None:
        config, state, fabric = self.config, self.state, self.fabric
        total = self.updater.gradient.zero_()
        for index in range(config.accumulate):
            batch = next(batches)
            batch_number = (state.step * config.accumulate + index) * fabric.world_size + fabric.global_rank
            torch.manual_seed(hash((config.seed, batch_number)))  # so that dropout resumes exactly
            loss, gradient = self.gradient_step(batch, state.step, self.progress)
            total.add_(gradient, alpha=1 / (config.accumulate * fabric.world_size))
            self.losses.append(loss.clone())
        if fabric.world_size > 1:
            torch.distributed.all_reduce(total)
        self.updater.update(state.step + 1, self.progress)
        state.step += 1

    def compute_metrics(self, modules: nn.ModuleDict) -> dict[str, float]:
        """Each validation batch is scored on one rank."""
        fabric, names = self.fabric, self.task.metric_names
        with torch.no_grad(), self.gradient_step.autocast():
            results = self.task.validate(
                modules, self.validation.iterate(fabric.global_rank, fabric.world_size)
            )
        rows = torch.cat([torch.zeros(0, len(names), device=fabric.device), *results])
        totals = torch.cat([rows.sum(0), rows.new_tensor([len(rows)])])
        *sums, row_count = cast(Tensor, fabric.all_reduce(totals, reduce_op="sum")).tolist()
        return {name: total / row_count for name, total in zip(names, sums)}

    def _agree(self, seconds: float, is_interrupted: bool) -> tuple[float, bool]:
        """The maximum over all ranks, so that they decide alike."""
        if self.fabric.world_size == 1:
            return seconds, is_interrupted
        values = torch.tensor([seconds, is_interrupted], dtype=torch.float64, device=self.fabric.device)
        torch.distributed.all_reduce(values, torch.distributed.ReduceOp.MAX)
        return values[0].item(), bool(values[1])

    def _validate(self) -> dict[str, float]:
        """A new best model is saved. That includes a pretrained one at step 0, but not random weights."""
        task, state, modules = self.task, self.state, self.updater.get_averaged()
        metrics = self.compute_metrics(modules)
        score, sign = metrics[task.metric_names[0]], 1 if task.higher_is_better else -1
        if not math.isfinite(score):
            raise DptsepError(
                f"training diverged: the model's output is not finite at step {state.step}; "
                "lower train.optimizer.lr and use a new --exp"
            )
        if self.logger:
            with torch.no_grad():
                signals = task.get_audio(modules, next(self.validation.iterate()))
            self.logger.log_audio(state.step, signals, self.experiment.config.sample_rate)
        if state.step or state.pretrained:
            state.validations_since_best += 1
            if state.best_score is None or sign * score > sign * state.best_score:
                state.best_score, state.best_step, state.validations_since_best = score, state.step, 0
                if self.fabric.is_global_zero:
                    self.experiment.save_models(task, modules, state, list(metrics.values()))
        return metrics

    def _log(self, validation_metrics: dict[str, float]) -> None:
        metrics = {"minutes": self.state.seconds / 60} | validation_metrics
        if self.losses:
            metrics["loss"] = float(cast(Tensor, self.fabric.all_reduce(torch.stack(self.losses).mean())))
            metrics["gradient_norm"] = float(self.updater.gradient_norm)
            metrics["lr"] = self.updater.optimizer.param_groups[0]["lr"]
            self.losses.clear()
        if self.logger:
            score = validation_metrics.get(self.task.metric_names[0])
            description = None if score is None else self.task.metric_format.format(score)
            self.logger.log_metrics(self.state.step, self.progress, metrics, description)

    def _save_checkpoint(self) -> None:
        if self.fabric.is_global_zero:
            self.experiment.save_checkpoint(Checkpoint(self.state, self.updater.state_dict()))
