"""What an encoder is: the way from samples to a grid of features, and back."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor, nn

from dptsep.models.state import State
from dptsep.utils.settings import Settings


class Coder(nn.Module, ABC):
    """Encoder, mask head and decoder."""

    hop: int
    """Samples from one frame to the next."""
    delay: int = 0
    """Samples by which `decode` lags behind `encode`."""

    def padding(self, length: int) -> int:
        """Zeros to append, so that `length` samples come out whole."""
        return self.delay + (self.hop - length % self.hop) % self.hop

    @abstractmethod
    def encode(self, mixture: Tensor, state: State | None) -> tuple[Tensor, Tensor]:
        """(batch, time) -> what is to be masked (batch, ...), grid (batch, chunks, positions, width)"""

    @abstractmethod
    def decode(self, encoded: Tensor, grid: Tensor, state: State | None) -> Tensor:
        """Mask `encoded` by what the blocks made of the grid: -> (batch, speakers, time)"""


class EncoderConfig(Settings):
    name: str
    streams: ClassVar[bool] = False
    """Whether it can be built causal."""

    def weights(self, width: int, speakers: int) -> int:
        """Roughly how many parameters it has, so that a huge one is refused before it is built."""
        return 0

    def check(self, width: int) -> None:
        """Raise a `ValueError` if it does not fit blocks of this width."""

    @abstractmethod
    def build(self, width: int, speakers: int, causal: bool) -> Coder: ...
