"""Pooling frame vectors into the embeddings of short spans, which are the items of clustering."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dptsep.diarization.config import ClusteringConfig
from dptsep.diarization.features import WindowFeatures
from dptsep.diarization.frames import FRAME_SECONDS, apply_ramp, find_runs


class SpanEmbeddings(NamedTuple):
    """Spans of one source estimate each, short enough to hold one speaker."""

    sums: np.ndarray
    """(spans, embedding_size): the sum of each span's vectors."""
    seconds: np.ndarray
    """(spans,), of speech."""
    partner_offsets: np.ndarray
    """(spans,): the index of the span that is most concurrent with each, minus its own index."""
    concurrent_seconds: np.ndarray
    """(spans,): for how long the separator heard the span and its partner as two different sources."""


def concatenate_spans(parts: Iterable[SpanEmbeddings]) -> SpanEmbeddings:
    return SpanEmbeddings(*map(np.concatenate, zip(*parts)))


def _find_spans(speech: np.ndarray, index: int, config: ClusteringConfig) -> Iterator[tuple[int, int]]:
    """(start, stop) of the spans of estimate `index`."""
    other_speech = np.delete(speech, index, 0)
    for start, stop in find_runs(speech[index] > 0.5, config.max_pause_frames):
        # While it follows two sources, the separator rarely exchanges them, so such a run is one span.
        is_overlapped = other_speech[:, start:stop].sum() > config.min_overlap_fraction * (stop - start)
        span_count = 1 if is_overlapped else math.ceil((stop - start) / config.segment_frames)
        yield from pairwise(np.linspace(start, stop, span_count + 1).round().astype(int))


def compute_span_weights(features: WindowFeatures, config: ClusteringConfig) -> np.ndarray:
    """(spans, estimates, frames): each span's speech. Frames of the previous window are left out."""
    speech, spans = features.new_speech, []
    for index in range(len(speech)):
        for start, stop in _find_spans(speech, index, config):
            weights = np.zeros_like(speech)
            weights[index, start:stop] = speech[index, start:stop]
            if weights.sum() * FRAME_SECONDS >= config.min_segment_seconds:
                spans.append(weights)
    return np.array(spans).reshape(-1, *speech.shape)


def pool_spans(features: WindowFeatures, config: ClusteringConfig) -> SpanEmbeddings:
    weights = compute_span_weights(features, config)
    independent = (weights * apply_ramp(features.correlation, config.max_correlation)).sum(1)
    concurrent_seconds = independent @ independent.T * FRAME_SECONDS
    np.fill_diagonal(concurrent_seconds, 0)
    partners = concurrent_seconds.argmax(1) if len(weights) else np.zeros(0, int)
    return SpanEmbeddings(
        np.tensordot(weights, features.vectors, 2).astype(np.float32),
        weights.sum((1, 2)) * FRAME_SECONDS,
        partners - np.arange(len(weights)),
        concurrent_seconds.max(1, initial=0),
    )
