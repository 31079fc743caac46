"""What the trainer needs from a task."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from dptsep.training.batches import Batch
from dptsep.utils.settings import Settings

Export = tuple[Settings, nn.Module]
"""The config and the weights of a model directory."""


class Phase(NamedTuple):
    """All that selects a code path in a task's loss. Each phase has its own CUDA graph."""

    uses_si_snr: bool = False
    task_index: int = 0


class Task(ABC):
    modules: nn.ModuleDict
    """All that is trained: `model`, and whatever else the loss has weights in."""
    metric_names: tuple[str, ...]
    """Of `validate`. The first one selects the best model."""
    metric_format: ClassVar[str]
    """Describes a value of the first metric."""
    higher_is_better: ClassVar[bool]
    can_capture = True
    """Whether `compute_loss` has static shapes and never synchronizes with the host."""

    def get_phase(self, step: int, progress: float) -> Phase:
        """`step` counts from 0, and `progress` is the spent fraction of the budget."""
        return Phase()

    def weigh_gradient(self, gradient: Tensor, loss: Tensor, phase: Phase) -> Tensor:
        return gradient

    @abstractmethod
    def get_matrices(self) -> list[Tensor]:
        """The weights that get Muon and the weight decay."""

    @abstractmethod
    def compile(self) -> None: ...

    @abstractmethod
    def compute_loss(self, batch: Batch, phase: Phase, progress: Tensor) -> Tensor: ...

    @abstractmethod
    def validate(self, modules: nn.ModuleDict, batches: Iterable[Batch]) -> list[Tensor]:
        """Rows of `metric_names`, (rows, metrics), whose mean is the result. `modules` is a copy."""

    @abstractmethod
    def export(self, modules: nn.ModuleDict, step: int) -> dict[str, Export]:
        """By the name of the directory in the experiment."""

    def get_audio(self, modules: nn.ModuleDict, batch: Batch) -> dict[str, Tensor]:
        """Signals to log."""
        return {}
