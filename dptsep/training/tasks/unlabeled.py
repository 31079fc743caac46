"""Adapting a model on recordings without references, by remixing a teacher's estimates or by MixIT."""

from itertools import product

import torch
from torch import Tensor

from dptsep.errors import DptsepError
from dptsep.models.network import DPTNet
from dptsep.pit import energy, snr
from dptsep.training.batches import Batch
from dptsep.training.config import SeparationConfig
from dptsep.training.losses import FLOOR
from dptsep.training.tasks.base import Phase
from dptsep.training.tasks.separation import SeparationTask, load_teacher

LEVEL_DB = 5.0


def combine_rows(signals: Tensor, count: int) -> Tensor:
    """Each row with the `count - 1` before it, at random levels: (batch, time) -> (batch, count, time)"""
    if len(signals) < count:
        raise DptsepError(f"--unlabeled needs data.batch_size of at least {count}, not {len(signals)}")
    gains_db = (torch.rand(len(signals), count, 1, device=signals.device) - 0.5) * 2 * LEVEL_DB
    return torch.stack([signals.roll(shift, 0) for shift in range(count)], 1) * 10 ** (gains_db / 20)


class RemixTask(SeparationTask):
    """The initial model extracts each crop's dominant speaker; those of different crops are mixed anew."""

    def __init__(self, config: SeparationConfig, model: DPTNet, init: str, device: torch.device) -> None:
        super().__init__(config, model, True, device)
        self.extractor = load_teacher(init, config, device)

    def compute_loss(self, batch: Batch, phase: Phase, progress: Tensor) -> Tensor:
        with torch.no_grad():
            estimates = self.extractor(batch.mixtures)
            if not self.extractor.config.calibrated:
                correlations = (estimates * batch.mixtures[:, None]).sum(-1)
                estimates = estimates * (correlations / (energy(estimates) + 1e-20)).unsqueeze(-1)
            dominant = estimates.take_along_dim(energy(estimates).argmax(1)[:, None, None], 1)[:, 0]
        sources = combine_rows(dominant, self.config.speaker_count)
        return super().compute_loss(batch._replace(mixtures=sources.sum(1), sources=sources), phase, progress)


class MixitTask(SeparationTask):
    """Mixture-invariant training: the estimates of a sum of two crops must add up to each of them."""

    def __init__(self, config: SeparationConfig, model: DPTNet, init: str, device: torch.device) -> None:
        super().__init__(config, model, True, device)
        assignments = torch.tensor(list(product((0.0, 1.0), repeat=config.speaker_count)), device=device)
        self.mixing_matrices = torch.stack([assignments, 1 - assignments], 1)
        """(assignments, 2, speakers)"""

    def compute_loss(self, batch: Batch, phase: Phase, progress: Tensor) -> Tensor:
        references = combine_rows(batch.mixtures, 2)
        mixtures = references.sum(1)
        estimates = self.model.estimate(mixtures, self.model.context()).tracks
        with torch.autocast(mixtures.device.type, enabled=False):
            remixed = self.mixing_matrices @ estimates[:, None]
            scores = snr(remixed, references[:, None], FLOOR * energy(mixtures)[:, None, None])
        return -scores.mean(2).amax(1).mean()
