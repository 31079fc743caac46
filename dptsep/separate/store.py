"""Temporary storage between the two passes, so that memory does not depend on a recording's length."""

import pickle
from collections.abc import Iterator
from pathlib import Path

from dptsep.utils.temporary import TemporaryStorage


class DiskList[T](TemporaryStorage):
    """An append-only list. Each iteration reads the items back one at a time."""

    def __init__(self, directory: Path | None) -> None:
        super().__init__(directory, 1)
        self.offsets = [0]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def append(self, item: T) -> None:
        (file,) = self.files
        file.seek(self.offsets[-1])
        file.write(pickle.dumps(item))
        self.offsets.append(file.tell())

    def __iter__(self) -> Iterator[T]:
        (file,) = self.files
        for offset in self.offsets[:-1]:
            file.seek(offset)
            yield pickle.load(file)
