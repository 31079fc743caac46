"""What every backend has: a device, a precision, and `separate_batch`."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import get_args

import numpy as np
import torch
from torch import Tensor

from dptsep.audio.samples import MAX_SAMPLE
from dptsep.errors import DptsepError
from dptsep.models.network import DPTNet
from dptsep.models.state import State
from dptsep.utils.devices import Precision, has_fast_bf16

BLOCK_SECONDS_PER_WORKER = 20

BatchFunction = Callable[[Tensor], Tensor]
"""Treats each row of its first axis on its own."""


class Backend(ABC):
    def __init__(self, model: DPTNet, device: torch.device, precision: Precision) -> None:
        if precision not in get_args(Precision):
            raise DptsepError(
                f"unknown precision {precision!r}; choose from {', '.join(get_args(Precision))}"
            )
        self.device, self.model, self.config = device, model.to(device), model.config
        if precision == "auto":  # A causal model works on too little at a time to gain from bf16.
            precision = "bf16" if has_fast_bf16(device) and not self.config.causal else "fp32"
        self.precision = precision
        self._mode_lock, self._running_count = threading.Lock(), 0
        self._training_modules: list[torch.nn.Module] = []

    @property
    @abstractmethod
    def worker_count(self) -> int:
        """How many windows are best worked on at once."""

    @property
    def job_count(self) -> int:
        """How many files are best worked on at once."""
        return self.worker_count

    @property
    def block_seconds(self) -> int:
        """How much audio keeps every worker busy."""
        return BLOCK_SECONDS_PER_WORKER * self.worker_count

    @abstractmethod
    def map[T, R](self, function: Callable[[T], R], items: list[T]) -> Iterable[R]:
        """In order, and in parallel. `function` may call `separate_batch` and `run`."""

    def separate_batch(self, mixtures: np.ndarray) -> np.ndarray:
        """(batch, time) -> (batch, speakers, time)"""
        with self._evaluation_mode():
            return _check_finite(self._separate(mixtures))

    def step(self, mixtures: np.ndarray, state: State) -> np.ndarray:
        """`separate_batch` for the next hops of a causal model's stream."""
        with self._evaluation_mode():
            return _check_finite(self._call(partial(self.model.step, state=state), mixtures))

    def run(self, function: BatchFunction, inputs: np.ndarray) -> np.ndarray:
        """Any network on this device, in this precision."""
        return self._call(function, inputs)

    def _separate(self, mixtures: np.ndarray) -> np.ndarray:
        return self.run(self.model, mixtures)

    def _call(self, function: BatchFunction, inputs: np.ndarray) -> np.ndarray:
        with self._inference_mode():
            return function(torch.from_numpy(inputs).to(self.device)).float().cpu().numpy()

    @contextmanager
    def _inference_mode(self) -> Iterator[None]:
        """Each thread has its own of these modes."""
        with (
            torch.inference_mode(),
            torch.autocast(self.device.type, torch.bfloat16, self.precision == "bf16"),
        ):
            yield

    @contextmanager
    def _evaluation_mode(self) -> Iterator[None]:
        """Turn dropout off while any thread runs the model. A caller who trains it gets their mode back."""
        with self._mode_lock:
            if self.model.training:
                self._training_modules = [module for module in self.model.modules() if module.training]
                self.model.eval()
            self._running_count += 1
        try:
            yield
        finally:
            with self._mode_lock:
                self._running_count -= 1
                while self._training_modules and not self._running_count:
                    self._training_modules.pop().training = True


def _check_finite(estimates: np.ndarray) -> np.ndarray:
    if not np.abs(estimates).max(initial=0) < MAX_SAMPLE**2:
        raise DptsepError("the model's output is NaN or infinite; its training may have diverged")
    return estimates
