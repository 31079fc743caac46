"""The page of `dptsep inspect`."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dptsep.backends.cpu import CpuBackend
from dptsep.models.cost import costs
from dptsep.models.layers.facets import VIEWS
from dptsep.models.network import DPTNet
from dptsep.models.probes import probing
from dptsep.report import media
from dptsep.report.pages import render
from dptsep.separate.windows import separate_window

IDLE_VIEW = 0.1  # the mean gate below which a view is flagged


def statistics(values: Tensor) -> tuple[list[float], float]:
    """(steps, choices) -> the mean of each choice, and the mean entropy of a step's shares in bits."""
    shares = values / values.sum(1, keepdim=True).clamp(min=1e-30)
    return values.mean(0).tolist(), float(torch.special.entr(shares).sum(1).mean() / np.log(2))


def inspection_page(title: str, model: DPTNet, mixture: np.ndarray) -> str:
    rate = model.config.sample_rate
    backend = CpuBackend(model, torch.device("cpu"), "fp32")  # Without tiles, each layer runs once, whole.
    with probing(model) as readings:
        tracks = separate_window(backend, mixture)
    return render(
        "inspection.html",
        title=title,
        seconds=len(mixture) / rate,
        spectrogram=media.spectrograms(mixture[None] / np.abs(mixture).max(), rate)[0],
        masks=media.masks(tracks, mixture, rate),
        maps={
            name: [
                media.picture(head**0.5, 0, np.quantile(head, 0.999) ** 0.5, "png") for head in heads.numpy()
            ]
            for name, heads in readings.maps.items()
        },
        gates={name: statistics(values) for name, values in readings.gates.items()},
        routers={name: statistics(values) for name, values in readings.routers.items()},
        views=VIEWS,
        idle=IDLE_VIEW,
        costs=costs(model.config),
    )


def is_inspection_page(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(2**13)
    return b" - dptsep</title>" in head and b"<h2>Cost</h2>" in head
