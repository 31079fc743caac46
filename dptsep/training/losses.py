"""Permutation-invariant losses: estimates and references (batch, speakers, time), mixtures (batch, time)."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from dptsep.pit import energy, pit, si_snr, snr
from dptsep.utils.components import find_component

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]

FLOOR = 5e-4  # Errors 33 dB below the mixture stop counting, so easy examples do not drown out hard ones.
MAGNITUDE_FLOOR, MAGNITUDE_WINDOW = 3e-3, 512


def si_snr_loss(estimates: Tensor, references: Tensor, mixtures: Tensor) -> Tensor:
    """Blind to level. A reference that is silent, or is the whole mixture, adds nothing."""
    counted = (energy(references) > 0) & (energy(references - mixtures.unsqueeze(1)) > 0)
    return -(pit(si_snr, estimates, references)[0] * counted).mean()


def snr_loss(estimates: Tensor, references: Tensor, mixtures: Tensor) -> Tensor:
    """Also teaches the level, and silence where a reference is silent."""
    floor = FLOOR * energy(mixtures)[:, None, None]
    return -pit(partial(snr, floor=floor), estimates, references)[0].mean()


def magnitude_loss(estimates: Tensor, references: Tensor, mixtures: Tensor) -> Tensor:
    """The error of square-root spectral magnitudes in dB, which weights quiet bins more than SNR does."""
    window = torch.hann_window(MAGNITUDE_WINDOW, device=mixtures.device)
    signals = F.pad(torch.cat([estimates, references, mixtures[:, None]], 1), (0, MAGNITUDE_WINDOW // 2))
    spectra = torch.fft.rfft(signals.unfold(-1, MAGNITUDE_WINDOW, MAGNITUDE_WINDOW // 2) * window)
    power = torch.view_as_real(spectra).square().sum(-1).flatten(2)
    compressed = (power + 1e-6 * power[:, -1:].detach().mean(2, keepdim=True) + 1e-12) ** 0.25
    estimated, expected, mixed = compressed.split(estimates.shape[1], 1)

    def score(estimate: Tensor, reference: Tensor) -> Tensor:
        return -10 * torch.log10(energy(estimate - reference) / energy(mixed)[..., None] + MAGNITUDE_FLOOR)

    return -pit(score, estimated, expected)[0].mean()


def presence_loss(logits: Tensor, estimates: Tensor, references: Tensor, smoothing: float) -> Tensor:
    """An estimate's speaker exists if the reference that it matches is not silent."""
    permutation = pit(si_snr, estimates.detach(), references)[1]
    targets = (energy(references) > 0) * (1 - smoothing) + smoothing / 2
    return F.binary_cross_entropy_with_logits(logits.gather(1, permutation), targets)


LOSSES: dict[str, Loss] = {"si_snr": si_snr_loss, "snr": snr_loss}


def find_loss(name: str) -> Loss:
    return find_component("dptsep.losses", name, LOSSES)
