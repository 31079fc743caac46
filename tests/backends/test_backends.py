import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from dptsep import Separator
from dptsep.backends import create_backend
from dptsep.backends.accelerator import AcceleratorBackend
from tests.helpers import agreement, small_model, voices, wait_until

CPU = torch.device("cpu")


def test_rows_of_a_batch_are_independent(two_threads):
    backend, mixtures = create_backend(small_model("base"), "cpu", "fp32"), voices(1)
    alone = [backend.separate_batch(row[None])[0] for row in mixtures]
    assert agreement(backend.separate_batch(mixtures), alone) > 90


def test_concurrent_callers_share_one_pool(two_threads):
    backend = create_backend(small_model("base"), "cpu", "fp32")

    def collect_threads(_):
        torch.set_num_threads(2)
        return set(backend.map(lambda _: threading.current_thread(), list(range(8))))

    with ThreadPoolExecutor(4) as callers:
        assert len(set.union(*callers.map(collect_threads, range(4)))) <= 2


@pytest.mark.parametrize("error", [None, torch.OutOfMemoryError, ValueError])
def test_requests_that_wait_for_the_device_form_batches(error):
    backend, shapes = AcceleratorBackend(small_model("base"), CPU, "fp32"), []

    def double(inputs):
        shapes.append(tuple(inputs.shape))
        if error and len(inputs) > 1:
            raise error
        return 2 * inputs

    inputs = [np.full((1, length), index, np.float32) for index, length in enumerate((4, 4, 6, 4))]
    with ThreadPoolExecutor(4) as callers:
        with backend.device_lock:
            results = [callers.submit(backend.run, double, row) for row in inputs]
            wait_until(lambda: sum(map(len, list(backend.queues.values()))) == 4)
        for row, result in zip(inputs, results):
            if error is ValueError and row.size == 4:
                assert isinstance(result.exception(), ValueError)
            else:
                assert np.array_equal(result.result(), 2 * row)
    assert sorted(shapes) == [(1, 4)] * 3 * (error is torch.OutOfMemoryError) + [(1, 6), (3, 4)]


def test_batched_pipeline_gives_the_result_of_the_cpu_backend(monkeypatch):
    model, mixture = small_model("base", "model.calibrated=true"), voices(20).sum(0)
    expected = Separator(model, "cpu", "fp32")(mixture, 16000)
    monkeypatch.setattr("dptsep.backends.TiledCpuBackend", AcceleratorBackend)
    assert agreement(Separator(model, "cpu", "fp32")(mixture, 16000), expected) > 60
