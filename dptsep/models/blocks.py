"""Dual-path blocks: a stack of layers along each axis of a grid of features."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from dptsep.models.layers import Context, LayerConfig, Site
from dptsep.models.norms import NormConfig

TILE_STEPS = 3072
RECURRENT_TILE = 50  # sequences, since an LSTM multiplies one step of each at a time


class Residual(nn.Module):
    """A layer with its dropout, its skip connection and its norm."""

    def __init__(self, layer: LayerConfig, site: Site, norm: NormConfig, dropout: float) -> None:
        super().__init__()
        dropout = dropout if layer.dropout is None else layer.dropout
        self.layer = layer.build(site)
        self.dropout = nn.Dropout(dropout) if dropout else nn.Identity()
        self.norm = norm.build(site.width)
        self.pre_norm = norm.place == "pre"

    def forward(self, x: Tensor, context: Context) -> Tensor:
        if self.pre_norm:
            return x + self.dropout(self.layer(self.norm(x), context))
        return self.norm(x + self.dropout(self.layer(x, context)))


class Path(nn.ModuleList):
    """Layers along the columns of (batch, rows, columns, width); each row is a sequence of its own."""

    def __init__(self, layers: Sequence[LayerConfig], site: Site, norm: NormConfig, dropout: float) -> None:
        super().__init__(Residual(layer, site, norm, dropout) for layer in layers)
        self.least_rows = RECURRENT_TILE if any(isinstance(part, nn.LSTM) for part in self.modules()) else 1

    def forward(self, grid: Tensor, context: Context) -> Tensor:
        if not len(self):
            return grid
        if context.recompute and grid.requires_grad:
            tiles = self.split_tiles(grid, 1) if grid.is_cpu else [grid]
            return torch.cat([checkpoint(self._run, tile, context, use_reentrant=False) for tile in tiles], 1)
        return self._run(grid, context)

    def split_tiles(self, grid: Tensor, core_count: int) -> Sequence[Tensor]:
        """Groups of rows that fit the cache, as many for each core."""
        _, rows, columns, _ = grid.shape
        rounds = -(-rows // (core_count * max(TILE_STEPS // columns, self.least_rows)))
        return grid.chunk(core_count * rounds, 1)

    def _run(self, grid: Tensor, context: Context) -> Tensor:
        x = grid.flatten(0, 1).contiguous()
        for layer in self:
            x = layer(x, context)
        return x.reshape(grid.shape)


class DualPathBlock(nn.Module):
    """Within each chunk, then across chunks: (batch, chunks, positions, width) -> the same."""

    def __init__(self, intra: Path, inter: Path) -> None:
        super().__init__()
        self.intra = intra
        self.inter = inter

    def forward(self, grid: Tensor, context: Context) -> Tensor:
        grid = self.intra(grid, context._replace(state=None))  # A chunk is whole, even in a stream.
        return self.inter(grid.transpose(1, 2), context).transpose(1, 2).contiguous()
