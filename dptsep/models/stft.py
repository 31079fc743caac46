"""A half-overlapped STFT with a root-Hann window, on whole signals or block by block.

Spectra are real tensors with a last axis of (real, imaginary). Synthesis undoes analysis one hop late.
"""

import torch
from torch import Tensor, nn

from dptsep.models.state import State, with_past


class Stft(nn.Module):
    window: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.hop = size // 2
        self.register_buffer("window", torch.hann_window(size).sqrt(), persistent=False)

    def analyse(self, signal: Tensor, state: State | None = None) -> Tensor:
        """(batch, frames * hop) -> (batch, frames, hop + 1, 2)"""
        hops = with_past(signal.unflatten(1, (-1, self.hop)), 1, state, (self, "input"))
        frames = torch.cat([hops[:, :-1], hops[:, 1:]], -1)
        return torch.view_as_real(torch.fft.rfft(frames * self.window))

    def synthesise(self, spectra: Tensor, state: State | None = None) -> Tensor:
        """(batch, frames, tracks, hop + 1, 2) -> (batch, tracks, frames * hop)"""
        heads, tails = (torch.fft.irfft(torch.view_as_complex(spectra)) * self.window).chunk(2, -1)
        hops = heads + with_past(tails, 1, state, (self, "output"))[:, :-1]
        return hops.transpose(1, 2).flatten(2)


def multiply(a: Tensor, b: Tensor) -> Tensor:
    """The complex product of two spectra."""
    (a_real, a_imag), (b_real, b_imag) = a.unbind(-1), b.unbind(-1)
    return torch.stack([a_real * b_real - a_imag * b_imag, a_real * b_imag + a_imag * b_real], -1)


def turn(a: Tensor, b: Tensor) -> Tensor:
    """`a` times the conjugate of `b`: its angle is how far the phase turns from `b` to `a`."""
    return multiply(a, torch.stack([b[..., 0], -b[..., 1]], -1))
