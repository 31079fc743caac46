"""What a layer is told when it is built, and when it runs."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

from pydantic import Field
from torch import nn

from dptsep.models.state import State
from dptsep.utils.settings import Settings


class Site(NamedTuple):
    """Where in a network a layer sits."""

    width: int
    causal: bool = False
    """A step must not depend on later ones."""
    rotary: bool = False
    tasks: int = 1


class Context(NamedTuple):
    """What belongs to one call of a network."""

    state: State | None = None
    task: int = 0
    recompute: bool = False


class LayerConfig(Settings):
    name: str
    dropout: float | None = Field(None, ge=0, lt=1)
    """On this layer's output, in place of the model's."""
    streams: ClassVar[bool] = False
    """Whether it can be built causal."""

    def weights(self, width: int) -> int:
        """Roughly how many parameters it has, so that a huge one is refused before it is built."""
        return 0

    def check(self, site: Site) -> None:
        """Raise a `ValueError` if it does not fit there."""

    @abstractmethod
    def build(self, site: Site) -> nn.Module:
        """A module that takes (sequences, length, width) and a `Context`."""
