"""Batches. Example `index` depends only on the seed and `index`.

So a resumed run, and a run on more processes, sees exactly the data of one unbroken run.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, default_collate

from dptsep.audio.blocks import fit_length
from dptsep.data.directory import Utterance
from dptsep.data.simulation.render import Renderer
from dptsep.data.simulation.specs import MixtureSpec, SpecSampler
from dptsep.data.simulation.store import AudioStore

UNLABELED_RMS = 0.05


class Batch(NamedTuple):
    mixtures: Tensor
    """(batch, time)"""
    sources: Tensor
    """(batch, speakers, time). Recordings without references have no speakers."""
    lengths: Tensor | None = None
    """Where the padding starts, if it is to be masked."""
    labels: Tensor | None = None
    """(batch, speakers): the class of each simulated source."""
    unlabeled: Tensor | None = None
    """Further mixtures, for which only a teacher has estimates."""


def _load_batch(load_example: Callable[[int], Any], indices: Iterable[int]) -> Any:
    return default_collate([load_example(index) for index in indices])


@dataclass(frozen=True)
class BatchSource:
    load_example: Callable[[int], Any]
    """Runs on the host, possibly in a worker process."""
    render: Callable[[Any], Batch]
    """From collated examples to a batch on the device."""
    batch_size: int
    example_count: int = 2**62

    def iterate(self, first: int = 0, step: int = 1, workers: int = 0) -> Iterator[Batch]:
        """Batches `first`, `first + step`, ..., until the examples run out."""
        size, count = self.batch_size, self.example_count
        ranges = (range(start, min(start + size, count)) for start in range(first * size, count, step * size))
        load = partial(_load_batch, self.load_example)
        loader = DataLoader(_Identity(), None, sampler=ranges, num_workers=workers, collate_fn=load)
        return map(self.render, loader)


class _Identity(torch.utils.data.Dataset[range]):
    def __getitem__(self, indices: range) -> range:
        return indices


def build_simulated_source(sampler: SpecSampler, batch_size: int, device: torch.device) -> BatchSource:
    renderer = Renderer(sampler, device)

    def render(specs: MixtureSpec) -> Batch:
        sources, background, labels = renderer(specs)
        return Batch(sources.sum(1) + background, sources, labels=labels)

    return BatchSource(sampler, render, batch_size)


def build_recorded_source(
    load_example: Callable[[int], tuple[Any, ...]], batch_size: int, device: torch.device
) -> BatchSource:
    """An example has the first fields of `Batch`."""
    return BatchSource(load_example, lambda fields: Batch(*(x.to(device) for x in fields)), batch_size)


@dataclass(frozen=True)
class WholeUtterances:
    utterances: Sequence[Utterance]
    sample_rate: int

    def __call__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        return self.utterances[index].read(self.sample_rate)[:2]


@lru_cache(maxsize=2)
def _get_permutation(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch, count]).permutation(count)


@dataclass(frozen=True)
class UtteranceCrops:
    """One random crop of every utterance per epoch. Short utterances are padded with zeros."""

    whole: WholeUtterances
    length: int
    seed: int
    mask_padding: bool

    def __call__(self, index: int) -> tuple[Any, ...]:
        count = len(self.whole.utterances)
        signals = self.whole(_get_permutation(count, self.seed, index // count)[index % count])
        total = len(signals[0])
        start = np.random.default_rng([self.seed, index]).integers(max(total - self.length, 0) + 1)
        crops = tuple(fit_length(signal[..., start:], self.length) for signal in signals)
        return (*crops, min(total, self.length)) if self.mask_padding else crops


@dataclass(frozen=True)
class UnlabeledCrops:
    store: AudioStore
    length: int
    seed: int

    def __call__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        rng, lengths = np.random.default_rng([self.seed, index, 1]), self.store.lengths
        entry = rng.choice(len(lengths), p=lengths / lengths.sum())
        crop = self.store.read_crop(entry, rng.integers(lengths[entry]), self.length)
        return crop * UNLABELED_RMS, np.zeros((0, self.length), np.float32)
