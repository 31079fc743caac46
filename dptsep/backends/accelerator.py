"""The backend of a GPU. It batches the windows of concurrent callers, and so of several files."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np
import torch

from dptsep.backends.base import Backend, BatchFunction
from dptsep.backends.threads import get_pool
from dptsep.models.network import DPTNet
from dptsep.utils.devices import Precision

WORKER_COUNT, JOB_COUNT = 32, 8  # While some wait for the device, the others decode, diarize and write.
BLOCK_SECONDS = 160  # about a window per worker
MAX_BATCH_SAMPLES = 2**21  # about 20 windows


class Request(NamedTuple):
    inputs: np.ndarray
    result: Future[np.ndarray]


class AcceleratorBackend(Backend):
    def __init__(self, model: DPTNet, device: torch.device, precision: Precision) -> None:
        super().__init__(model, device, precision)
        self.device_lock = threading.Lock()
        self.queues: dict[tuple[BatchFunction, tuple[int, ...]], deque[Request]] = {}
        """The waiting requests, by function and by the shape of a row."""

    @property
    def worker_count(self) -> int:
        return WORKER_COUNT

    @property
    def job_count(self) -> int:
        return JOB_COUNT

    @property
    def block_seconds(self) -> int:
        return BLOCK_SECONDS

    def map[T, R](self, function: Callable[[T], R], items: list[T]) -> Iterable[R]:
        return get_pool("accelerator", WORKER_COUNT).map(function, items)

    def run(self, function: BatchFunction, inputs: np.ndarray) -> np.ndarray:
        """The thread that acquires `device_lock` also runs the queued requests of the same shape."""
        request, queue = (
            Request(inputs, Future()),
            self.queues.setdefault((function, inputs.shape[1:]), deque()),
        )
        queue.append(request)
        with self.device_lock:
            while not request.result.done():
                count = min(len(queue), max(MAX_BATCH_SAMPLES // max(inputs.size, 1), 1))
                self._run_batch(function, [queue.popleft() for _ in range(count)])
        return request.result.result()

    def _run_batch(self, function: BatchFunction, requests: list[Request]) -> None:
        try:
            outputs = self._call(function, np.concatenate([request.inputs for request in requests]))
        except torch.OutOfMemoryError as error:
            if len(requests) == 1:
                requests[0].result.set_exception(error)
                return
            for request in requests:
                self._run_batch(function, [request])
        except BaseException as error:  # Every caller raises it, and none waits forever.
            for request in requests:
                request.result.set_exception(error)
        else:
            boundaries = np.cumsum([len(request.inputs) for request in requests])
            for request, rows in zip(requests, np.split(outputs, boundaries)):
                request.result.set_result(rows)
