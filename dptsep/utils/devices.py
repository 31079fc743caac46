"""Choosing a device and a precision."""

from typing import Literal

import torch

from dptsep.errors import DptsepError

Precision = Literal["auto", "fp32", "bf16"]


def select_device(name: str | torch.device) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        device = torch.device(name)
        if device.type != "cuda":
            torch.zeros(1, device=device)
        elif (device.index or 0) >= torch.cuda.device_count():  # A tensor would create a context on GPU 0.
            raise RuntimeError
    except (RuntimeError, AssertionError, ImportError):
        raise DptsepError(f"device {str(name)!r} is not available") from None
    return device


def has_fast_bf16(device: torch.device) -> bool:
    """Whether the processor multiplies bf16 natively. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
