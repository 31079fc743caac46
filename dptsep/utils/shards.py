"""Giving each task of a scheduler a fixed part of a command's inputs."""

import re
from collections.abc import Sequence

from dptsep.errors import DptsepError


def select_shard[T](items: Sequence[T], shard: str | None) -> Sequence[T]:
    """For `K/N`, every Nth item from the Kth on."""
    if shard is None:
        return items
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", shard)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise DptsepError(f"--shard must be K/N with K from 1 to N, not {shard!r}")
    return items[int(match[1]) - 1 :: int(match[2])]
