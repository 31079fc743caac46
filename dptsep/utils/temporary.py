"""The base of objects that keep their data in temporary files."""

import tempfile
import weakref
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Self

MAX_MEMORY_BYTES = 2**21  # per file; a short recording never touches the disk


class TemporaryStorage:
    """The files have no names, so a kill leaves nothing behind. Garbage collection closes them too."""

    def __init__(self, directory: Path | None, file_count: int) -> None:
        """`directory` is the system's temporary directory by default."""
        stack = ExitStack()
        stack.enter_context(suppress(OSError))  # Closing flushes, which fails again on a full disk.
        create_file = partial(
            tempfile.SpooledTemporaryFile, MAX_MEMORY_BYTES, dir=str(directory) if directory else None
        )
        self.files = [stack.enter_context(create_file()) for _ in range(file_count)]
        self.close = weakref.finalize(self, stack.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
