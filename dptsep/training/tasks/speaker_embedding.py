"""Training the speaker embedding, with speaker labels or without."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dptsep.data.simulation.render import compute_equalizer_gains
from dptsep.models.speaker_embedding import FRAME_LENGTH, INPUT_RMS, SAMPLE_RATE, SpeakerEmbedding
from dptsep.training.batches import Batch
from dptsep.training.tasks.base import Export, Phase, Task

MARGIN, SCALE = 0.25, 30.0  # of the additive-margin softmax
SHORT_FRAMES, SHORT_WEIGHT, SHORT_MARGIN_FRACTION = 14, 0.3, 0.4  # a second loss on a short span
MIN_SPEECH_FRAMES = 6  # in a span that is classified
SPEECH_WEIGHT = 2.0
LEAK_DB, LEVEL_DB = (-60.0, -12.0), (-16.0, 8.0)
TEMPERATURE, CONTRASTIVE_TILT_DB = 0.1, 4.0
VALID_SECONDS, TELEPHONE_BAND = 1.5, (250, 3500)


def sample_gains(range_db: tuple[float, float], like: Tensor) -> Tensor:
    """One per signal: (..., time) -> (..., 1)"""
    return 10 ** (torch.empty_like(like[..., :1]).uniform_(*range_db) / 20)


def compute_frame_power(signals: Tensor) -> Tensor:
    """(batch, time) -> (batch, frames)"""
    return (
        F.pad(signals, (0, -signals.shape[1] % FRAME_LENGTH))
        .unflatten(1, (-1, FRAME_LENGTH))
        .square()
        .mean(2)
    )


def dilate(mask: Tensor, radius: int) -> Tensor:
    return F.max_pool1d(mask.float(), 2 * radius + 1, 1, radius) > 0


def compute_equal_error_rate(embeddings: Tensor, labels: Tensor) -> Tensor:
    """Over all pairs of unit `embeddings`."""
    first, second = torch.triu_indices(len(labels), len(labels), 1, device=labels.device)
    same = (labels[first] == labels[second])[(embeddings @ embeddings.T)[first, second].argsort()]
    miss_rate = same.cumsum(0) / same.sum().clamp(min=1)
    false_alarm_rate = 1 - (~same).cumsum(0) / (~same).sum().clamp(min=1)
    return torch.maximum(miss_rate, false_alarm_rate).min()


class EmbeddingTask(Task):
    metric_names = ("valid_eer", "valid_telephone_eer")
    metric_format, higher_is_better = "equal error rate {:.1%}", False

    def __init__(self, model: SpeakerEmbedding) -> None:
        self.model, self.modules = model, nn.ModuleDict({"model": model})

    def get_matrices(self) -> list[Tensor]:
        return [parameter for parameter in self.model.parameters() if parameter.ndim == 2]

    def validate(self, modules: nn.ModuleDict, batches: Iterable[Batch]) -> list[Tensor]:
        length, embeddings, labels = round(VALID_SECONDS * SAMPLE_RATE), [], []
        for batch in batches:
            assert batch.labels is not None
            crops = batch.sources.flatten(0, 1)[:, :length]
            crops = crops * INPUT_RMS / (crops.std(1, keepdim=True) + 1e-8)
            frequencies = torch.fft.rfftfreq(length, 1 / SAMPLE_RATE, device=crops.device)
            in_band = (frequencies > TELEPHONE_BAND[0]) & (frequencies < TELEPHONE_BAND[1])
            variants = crops, torch.fft.irfft(torch.fft.rfft(crops) * in_band, length)
            embeddings.append(
                torch.stack([F.normalize(modules["model"](x).vectors.sum(1)) for x in variants])
            )
            labels.append(batch.labels.flatten())
        if not labels:
            return []
        with torch.autocast(labels[0].device.type, enabled=False):
            rates = [compute_equal_error_rate(x, torch.cat(labels)) for x in torch.cat(embeddings, 1)]
        return [torch.stack(rates)[None]]

    def export(self, modules: nn.ModuleDict, step: int) -> dict[str, Export]:
        return {"model": (self.model.config, modules["model"])}


class ClassificationTask(EmbeddingTask):
    """Classify imperfectly separated sources by speaker, and their frames as speech or not."""

    def __init__(self, model: SpeakerEmbedding, class_count: int) -> None:
        super().__init__(model)
        # A multiple of 64 keeps the product with the centers on a GPU's fast path.
        self.centers = nn.Embedding(-(-class_count // 64) * 64, model.config.embedding_size)
        nn.init.normal_(self.centers.weight, std=0.1)
        self.modules["centers"] = self.centers

    def compile(self) -> None:
        self._compute_frame_losses = torch.compile(self._compute_frame_losses, dynamic=False)  # type: ignore[method-assign]

    def compute_loss(self, batch: Batch, phase: Phase, progress: Tensor) -> Tensor:
        assert batch.labels is not None
        sources, background = batch.sources, (batch.mixtures - batch.sources.sum(1))[:, None]
        leaks = (sources.sum(1, keepdim=True) - sources) * sample_gains(LEAK_DB, sources)
        signals = (sources + leaks + background).flatten(0, 1)
        power, source_power, leak_power = (
            compute_frame_power(x.flatten(0, -2)) for x in (signals, sources, leaks)
        )
        mixture_power = compute_frame_power(batch.mixtures).topk(power.shape[1] // 4 + 1).values.mean(1)
        level = mixture_power.repeat_interleave(sources.shape[1])[:, None] + 1e-8
        is_speech = (source_power > level / 300) & (source_power > power / 10)
        # Frames next to speech, and those with faint speech, count neither as speech nor as its absence.
        is_faint = (source_power + leak_power > power / 10) & (power > level / 1e4)
        is_labeled = is_speech | ~(dilate(is_speech, 2) | is_faint)
        gains = 1.5 * INPUT_RMS * level.rsqrt() * sample_gains(LEVEL_DB, signals)

        # The short span is centered on a random frame of speech.
        centers = (torch.rand_like(power) * is_speech).argmax(1, keepdim=True)
        offsets = torch.arange(power.shape[1], device=power.device) - centers + SHORT_FRAMES // 2
        spans = torch.stack([torch.ones_like(is_speech), (offsets >= 0) & (offsets < SHORT_FRAMES)])
        features, margin = self.model.compute_features(signals * gains), MARGIN * (3 * progress).clamp(max=1)
        return self._compute_frame_losses(
            features, batch.labels.flatten(), spans, is_speech, is_labeled, margin
        )

    def _compute_frame_losses(
        self,
        features: Tensor,
        labels: Tensor,
        spans: Tensor,
        is_speech: Tensor,
        is_labeled: Tensor,
        margin: Tensor,
    ) -> Tensor:
        """`spans` is (2, batch, frames): the whole signal, and a short part of it."""
        vectors, speech_logits = self.model.embed_features(features)
        with torch.autocast(features.device.type, enabled=False):
            loss = SPEECH_WEIGHT * F.binary_cross_entropy_with_logits(
                speech_logits, is_speech.float(), is_labeled.float()
            )
            centers = F.normalize(self.centers.weight)
            is_target = labels[:, None] == torch.arange(len(centers), device=labels.device)
            for span, weight, margin_fraction in zip(spans, (1, SHORT_WEIGHT), (1, SHORT_MARGIN_FRACTION)):
                cosines = F.normalize((vectors * span[..., None]).sum(1)) @ centers.T
                errors = F.cross_entropy(
                    SCALE * (cosines - margin * margin_fraction * is_target), labels, reduction="none"
                )
                loss = loss + weight * (errors * ((is_speech & span).sum(1) >= MIN_SPEECH_FRAMES)).mean()
        return loss


class ContrastiveTask(EmbeddingTask):
    """Pretraining without labels: each half of a crop must pick the other half out of the batch."""

    def compile(self) -> None:
        self.model.blocks.compile(dynamic=False)

    def compute_loss(self, batch: Batch, phase: Phase, progress: Tensor) -> Tensor:
        batch_size, length = batch.mixtures.shape
        halves = torch.cat(batch.mixtures[:, : length // 2 * 2].chunk(2, 1))
        # The halves share a microphone, so each gets its own equalization and interference.
        frequencies = torch.fft.rfftfreq(length // 2, 1 / SAMPLE_RATE, device=halves.device)
        parameters = torch.rand(len(halves), 4, device=halves.device) * 2 - 1
        parameters[:, :2] *= CONTRASTIVE_TILT_DB
        parameters[:, 2:] *= torch.pi
        spectra = torch.fft.rfft(halves + halves.roll(1, 0) * sample_gains(LEAK_DB, halves))
        signals = torch.fft.irfft(spectra * compute_equalizer_gains(parameters, frequencies), length // 2)
        embeddings = F.normalize(self.model(signals * sample_gains(LEVEL_DB, signals)).vectors.sum(1))
        with torch.autocast(signals.device.type, enabled=False):
            logits = embeddings[:batch_size] @ embeddings[batch_size:].T / TEMPERATURE
        targets = torch.arange(batch_size, device=logits.device)
        return (F.cross_entropy(logits, targets) + F.cross_entropy(logits.T, targets)) / 2
