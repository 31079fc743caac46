"""The one network: encoder, dual-path blocks, mask head, decoder."""

from collections.abc import Iterator
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from dptsep.models.attractor import Attractor, present
from dptsep.models.blocks import DualPathBlock, Path
from dptsep.models.config import TASKS, ModelConfig, Task
from dptsep.models.layers import Context
from dptsep.models.positions import add_positions
from dptsep.models.state import State


class Estimate(NamedTuple):
    tracks: Tensor
    """(batch, speakers, time)"""
    presence: Tensor | None
    """From an attractor, the logit that each speaker exists: (batch, speakers)"""

    def get_present_tracks(self) -> Tensor:
        """The track of a speaker who does not exist is silent."""
        return self.tracks if self.presence is None else self.tracks * present(self.presence).unsqueeze(-1)


def by_length(lengths: Tensor) -> Iterator[tuple[Tensor, int]]:
    """The rows of each length, as a mask, and that length."""
    return ((lengths == length, length) for length in lengths.unique().tolist())


def _block(config: ModelConfig) -> DualPathBlock:
    return DualPathBlock(
        Path(config.intra, config.site(), config.norm, config.dropout),
        Path(config.inter, config.site(config.causal), config.norm, config.dropout),
    )


class DPTNet(nn.Module):
    recompute = False
    """Save memory in training by running each path again in the backward pass."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config, width, attractor = config, config.width, config.attractor
        self.coder = config.encoder.build(width, 1 if attractor else config.speakers, config.causal)
        self.blocks = nn.ModuleList(_block(config) for _ in range(config.blocks))
        self.attractor = Attractor(attractor, width, config.speakers) if attractor else None

    def forward(self, mixture: Tensor, lengths: Tensor | None = None) -> Tensor:
        """(batch, time) -> (batch, speakers, time). The track of a speaker who does not exist is silent.

        With `lengths` (batch,), each row gives what it would alone and without its padding, then zeros.
        """
        if lengths is not None:
            tracks = mixture.new_zeros(len(mixture), self.config.speakers, mixture.shape[1])
            for rows, length in by_length(lengths):
                tracks[rows, :, :length] = self(mixture[rows, :length])
            return tracks
        return self.estimate(mixture, self.context()).get_present_tracks()

    def context(self, task: Task | None = None) -> Context:
        return Context(
            task=TASKS.index(task or self.config.task or TASKS[0]), recompute=self.recompute and self.training
        )

    def estimate(self, mixture: Tensor, context: Context) -> Estimate:
        """What training needs: (batch, time) -> every track, whether its speaker exists or not."""
        return self.crop(self._run(self.pad(mixture), context), mixture.shape[-1])

    def step(self, mixture: Tensor, state: State | None) -> Tensor:
        """As `forward`, for whole hops and `coder.delay` samples late. A causal model updates `state`."""
        return self._run(mixture, self.context()._replace(state=state)).tracks

    def encode(self, mixture: Tensor, context: Context) -> tuple[Tensor, Tensor]:
        """(batch, time) -> what is to be masked, and the grid that enters the first block"""
        encoded, grid = self.coder.encode(mixture, context.state)
        return encoded, add_positions(grid, self.config.positions)

    def decode(self, encoded: Tensor, grid: Tensor, context: Context) -> Estimate:
        """From the grid that leaves the last block."""
        if self.attractor is None:
            return Estimate(self.coder.decode(encoded, grid, context.state), None)
        grids, presence = self.attractor(grid)
        copies = encoded.unsqueeze(1).expand(-1, self.config.speakers, *encoded.shape[1:]).flatten(0, 1)
        return Estimate(self.coder.decode(copies, grids, None).view(*presence.shape, -1), presence)

    def pad(self, mixture: Tensor) -> Tensor:
        return F.pad(mixture, (0, self.coder.padding(mixture.shape[-1])))

    def crop(self, estimate: Estimate, length: int) -> Estimate:
        """Undo `pad` and the coder's delay."""
        return estimate._replace(tracks=estimate.tracks.narrow(-1, self.coder.delay, length))

    def _run(self, mixture: Tensor, context: Context) -> Estimate:
        encoded, grid = self.encode(mixture, context)
        for block in self.blocks:
            grid = block(grid, context)
        return self.decode(encoded, grid, context)
