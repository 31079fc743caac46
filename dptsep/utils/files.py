"""Reading text files, and the atomic write. Results that a user asked for go through `outputs` instead."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dptsep.errors import DptsepError

StrPath = str | os.PathLike[str]


def read_text(path: Path, limit: int) -> str:
    """A UTF-8 file of at most `limit` bytes, with or without a byte-order mark."""
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
        if len(content) > limit:
            raise DptsepError(f"{path}: larger than the limit of {limit:,} bytes")
        text = content.decode("utf-8-sig")
    except OSError as error:
        raise DptsepError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise DptsepError(f"{path}: not UTF-8 text; save it as UTF-8")
    return text


def get_temporary_path(path: Path) -> Path:
    """A hidden name beside `path` that no other process uses."""
    return path.with_name(f".dptsep-{secrets.token_hex(8)}.part")


def sync(path: Path) -> None:
    """Flush the file's content to the disk."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or a directory, and rename it to `path` if the block succeeds.

    There is no overwrite check, so this is for caches and records, whose names only dptsep uses. A file
    is replaced. A directory that is not empty is never replaced: that raises `OSError`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = get_temporary_path(path)
    try:
        yield temporary_path
        if temporary_path.is_file():
            sync(temporary_path)
        temporary_path.replace(path)
    finally:
        if temporary_path.is_dir():
            shutil.rmtree(temporary_path)
        else:
            temporary_path.unlink(missing_ok=True)


def encode_text(text: str) -> bytes:
    """UTF-8, in which file names that are not UTF-8 keep their bytes."""
    return text.encode("utf-8", "surrogateescape")


def write_text(path: Path, text: str) -> None:
    """`atomic_write` for a string."""
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(encode_text(text))
