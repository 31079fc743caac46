"""Signals of any length, in temporary files."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dptsep.utils.temporary import TemporaryStorage

SAMPLE_BYTES = 4


class SampleBuffer(TemporaryStorage):
    """float32 (rows, time), which grows at its end."""

    def __init__(self, row_count: int, directory: Path | None = None) -> None:
        super().__init__(directory, row_count)
        self.row_count, self.length, self.peak = row_count, 0, 0.0

    def append(self, block: np.ndarray) -> None:
        """(rows, time)"""
        for file, row in zip(self.files, block, strict=True):
            file.seek(self.length * SAMPLE_BYTES)
            file.write(row.astype(np.float32, copy=False).tobytes())
        self.length += block.shape[1]
        self.peak = float(np.abs(block).max(initial=self.peak))

    def read(self, start: int = 0, stop: int | None = None, rows: list[int] | None = None) -> np.ndarray:
        """(rows, time). Both `start` and `stop` may lie past the end."""
        files = self.files if rows is None else [self.files[row] for row in rows]
        stop = self.length if stop is None else min(stop, self.length)
        samples = np.empty((len(files), max(stop - start, 0)), np.float32)
        for file, row in zip(files, samples):
            file.seek(start * SAMPLE_BYTES)
            file.readinto(row)
        return samples

    def iterate_blocks(
        self, block_length: int, rows: list[int] | None = None
    ) -> Iterator[tuple[np.ndarray, bool]]:
        """Each block, and whether it is the final one. An empty buffer gives one empty block."""
        for start in range(0, max(self.length, 1), block_length):
            yield self.read(start, start + block_length, rows), start + block_length >= self.length
