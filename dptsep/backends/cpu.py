"""The backends that own a CPU's threads: a window per core, or the tiles of one window across all cores."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from typing import cast

import numpy as np
import torch
from torch import Tensor

from dptsep.backends.base import Backend
from dptsep.backends.threads import get_pool
from dptsep.models.blocks import DualPathBlock, Path
from dptsep.models.layers import Context
from dptsep.models.state import State

MAX_SINGLE_THREAD_HOPS = 16  # A shorter step of a stream is too little work to share.


class CpuBackend(Backend):
    """For a network that is called whole, as an ONNX session is."""

    @property
    def worker_count(self) -> int:
        """1 within a worker, which therefore never waits for its own pool."""
        return torch.get_num_threads()

    def map[T, R](self, function: Callable[[T], R], items: list[T]) -> Iterable[R]:
        if self.worker_count < 2 or len(items) < 2:
            return map(function, items)
        return list(get_pool("worker", self.worker_count).map(function, items))


class TiledCpuBackend(CpuBackend):
    def map[T, R](self, function: Callable[[T], R], items: list[T]) -> Iterable[R]:
        """A window on each core, which is fastest. Those left over each get all cores."""
        count = len(items) - len(items) % self.worker_count
        return chain(super().map(function, items[:count]), map(function, items[count:]))

    def step(self, mixtures: np.ndarray, state: State) -> np.ndarray:
        if self.worker_count < 2 or mixtures.size > MAX_SINGLE_THREAD_HOPS * self.model.coder.hop:
            return super().step(mixtures, state)
        return get_pool("stream", self.worker_count).submit(super().step, mixtures, state).result()

    def _separate(self, mixtures: np.ndarray) -> np.ndarray:
        separate = partial(self.run, partial(self._forward_in_tiles, self.worker_count), mixtures)
        if self.worker_count < 2:
            return separate()
        # Run from the caller's thread, OpenMP's idle threads would spin on the cores that the tiles need.
        return get_pool("dispatcher", 1).submit(separate).result()

    def _forward_in_tiles(self, core_count: int, mixtures: Tensor) -> Tensor:
        """The model's `forward`, with each path updating the grid in tiles that fit the cache."""
        model, context = self.model, self.model.context()
        map_tiles = get_pool("worker", core_count).map if core_count > 1 else map
        encoded, grid = model.encode(model.pad(mixtures), context)
        grid = grid.clone(memory_format=torch.contiguous_format)  # Chunks can be views of the same frames.
        for block in cast(Iterable[DualPathBlock], model.blocks):
            for path, view in ((block.intra, grid), (block.inter, grid.transpose(1, 2))):
                list(map_tiles(partial(self._update_tile, path, context), path.split_tiles(view, core_count)))
        return model.crop(model.decode(encoded, grid, context), mixtures.shape[1]).get_present_tracks()

    def _update_tile(self, path: Path, context: Context, tile: Tensor) -> None:
        with self._inference_mode():
            tile.copy_(path(tile, context))
