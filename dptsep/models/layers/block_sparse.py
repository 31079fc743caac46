"""BigBird's attention: each block of steps sees its neighbors, the global blocks and some random blocks."""

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from dptsep.models.kernels import attend
from dptsep.models.layers.attention import AttentionConfig, Pattern, mask_to_bias, split_groups

RANDOM_PERIOD = 1024  # blocks, after which the random choices repeat


class BlockSparse(Pattern):
    """The first `global_blocks` blocks see all steps, and all steps see them."""

    random_numbers: Tensor

    def __init__(self, block: int, global_blocks: int, random_blocks: int) -> None:
        super().__init__()
        self.block, self.global_blocks = block, global_blocks
        # NumPy guarantees this generator's stream, so a stored model always sees the same blocks.
        numbers = np.random.RandomState(0).randint(2**30, size=(RANDOM_PERIOD, random_blocks))
        self.register_buffer("random_numbers", torch.from_numpy(numbers).long(), persistent=False)

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        length, global_length = query.shape[2], self.global_blocks * self.block
        queries = split_groups(query, self.block)
        steps, is_visible = self._select_steps(queries.shape[2], length)
        mixed = attend(queries, key[:, :, steps], value[:, :, steps], mask_to_bias(is_visible)[:, None])
        mixed = mixed.flatten(2, 3)
        if global_length:
            global_queries = F.pad(query, (0, 0, 0, global_length))[:, :, :global_length]
            mixed = torch.cat([attend(global_queries, key, value), mixed[:, :, global_length:]], 2)
        return mixed.narrow(2, 0, length)

    def _select_steps(self, block_count: int, length: int) -> tuple[Tensor, Tensor]:
        """For each block, the indices of its keys, and a mask without repeats and padding: (blocks, keys)"""
        device = self.random_numbers.device
        rows = torch.arange(block_count, device=device)
        blocks = torch.cat(
            [
                rows[:, None] + torch.arange(-1, 2, device=device),
                torch.arange(self.global_blocks, device=device).expand(block_count, -1),
                self.random_numbers[rows % RANDOM_PERIOD] % (rows[-1] + 1),
            ],
            1,
        )
        columns = torch.arange(blocks.shape[1], device=device)
        is_repeat = ((blocks[:, :, None] == blocks[:, None]) & (columns < columns[:, None])).any(2, True)
        steps = blocks[:, :, None] * self.block + torch.arange(self.block, device=device)
        is_visible = (steps >= 0) & (steps < length) & ~is_repeat
        return (steps * is_visible).flatten(1), is_visible.flatten(1)


class BlockSparseConfig(AttentionConfig):
    block: int = Field(8, ge=1, le=4096)
    global_blocks: int = Field(1, ge=0, le=64)
    random_blocks: int = Field(2, ge=0, le=64)

    def pattern(self, size: int) -> Pattern:
        return BlockSparse(self.block, self.global_blocks, self.random_blocks)
