"""Telling a network where it is: sinusoids that are added to the grid, or rotations within attention."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

Positions = Literal["none", "sinusoidal", "sinusoidal_2d", "rotary"]


def _angles(length: int, pairs: int, device: torch.device) -> Tensor:
    """(length, pairs), with periods from 2 pi to 20,000 pi steps."""
    rates = 10_000 ** (-torch.arange(pairs, device=device) / max(pairs, 1))
    return torch.arange(length, device=device)[:, None] * rates


def sinusoids(length: int, width: int, device: torch.device) -> Tensor:
    """(length, width): the sines, then the cosines."""
    angles = _angles(length, (width + 1) // 2, device)
    return torch.cat([angles.sin(), angles.cos()], -1)[:, :width]


def add_positions(grid: Tensor, kind: Positions) -> Tensor:
    """(batch, chunks, positions, width) -> the same"""
    _, chunks, positions, width = grid.shape
    if kind == "sinusoidal":  # One count runs through all chunks.
        return grid + sinusoids(chunks * positions, width, grid.device).view(chunks, positions, width)
    if kind == "sinusoidal_2d":  # Half of the channels count the chunks, and half the positions in one.
        half = width // 2
        across = F.pad(sinusoids(chunks, half, grid.device), (0, width - half))
        within = F.pad(sinusoids(positions, width - half, grid.device), (half, 0))
        return grid + across[:, None] + within
    return grid


def rotate(x: Tensor) -> Tensor:
    """Turn pairs of channels by their step, so that products depend on distance alone: (..., length, size)"""
    first, second = x.chunk(2, -1)
    angles = _angles(x.shape[-2], first.shape[-1], x.device)
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], -1)
