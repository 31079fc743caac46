"""The forward and backward pass of one batch, eagerly or as a replayed CUDA graph."""

import warnings
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from dptsep.training.batches import Batch
from dptsep.training.tasks.base import Phase, Task

WARMUP_PASSES = 2  # before a capture, in which compilers and libraries initialize

Gradient = tuple[Tensor, Tensor]
"""The loss, and its gradient for all parameters as one vector."""


class CudaGraph:
    """Replays `function` on new inputs of the same shapes. Each call overwrites the last one's result."""

    def __init__(self, function: Callable[[Batch], Gradient], batch: Batch) -> None:
        self.inputs = batch._replace(**{k: x.clone() for k, x in batch._asdict().items() if x is not None})
        self.graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(WARMUP_PASSES):
                function(self.inputs)
        with torch.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local"):
            self.outputs = function(self.inputs)

    def __call__(self, batch: Batch) -> Gradient:
        for static, tensor in zip(self.inputs, batch):
            if static is not None and tensor is not None:
                static.copy_(tensor)
        self.graph.replay()
        return self.outputs


class GradientStep:
    def __init__(self, task: Task, device: torch.device, dtype: torch.dtype, use_graphs: bool) -> None:
        self.task, self.parameters = task, list(task.modules.parameters())
        self.autocast = partial(
            torch.autocast, device.type, dtype, dtype != torch.float32, cache_enabled=False
        )
        self.scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)
        self.progress = torch.zeros((), device=device)
        self.use_graphs = use_graphs and task.can_capture and device.type == "cuda"
        self.graphs: dict[Phase, CudaGraph] = {}

    def __call__(self, batch: Batch, step: int, progress: float) -> Gradient:
        """In fp16 the gradient is still scaled by `scaler`."""
        self.progress.fill_(progress)
        phase = self.task.get_phase(step, progress)
        compute = partial(self._compute_gradient, phase=phase)
        if self.use_graphs and phase not in self.graphs:
            try:
                self.graphs[phase] = CudaGraph(compute, batch)
            except RuntimeError as error:  # such as a third-party layer that synchronizes
                warnings.warn(f"training without a CUDA graph: {error}", stacklevel=1)
                self.use_graphs = False
        return self.graphs.get(phase, compute)(batch)

    def _compute_gradient(self, batch: Batch, phase: Phase) -> Gradient:
        with self.autocast():
            loss = self.task.compute_loss(batch, phase, self.progress)
        gradients = torch.autograd.grad(self.scaler.scale(loss), self.parameters, materialize_grads=True)
        flat, loss = torch.cat([gradient.flatten() for gradient in gradients]), loss.detach()
        return loss, self.task.weigh_gradient(flat, loss, phase)
