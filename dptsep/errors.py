"""The errors that a user can cause, and mend."""

from collections.abc import Iterator
from contextlib import contextmanager


class DptsepError(Exception):
    """Bad input of any kind. The message is one line that names the cause."""


class DamagedAudioError(DptsepError):
    """A recording that could be read only in part."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into the name of the extra that brings the package."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise DptsepError(f"{error.name} is not installed: it comes with dptsep[{extra}]") from error
