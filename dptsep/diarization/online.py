"""Diarizing a stream in one pass and in constant memory.

A running mean per output would never recover from having heard two speakers at the start. So the recent
spans are kept and clustered again for every window, and each cluster gets the output that had most of it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dptsep.diarization.activity import SpeechLevel
from dptsep.diarization.assignment import assign_frames, detect_speakers, get_speaker_masks, match_greedily
from dptsep.diarization.clustering import SpeakerClusterer, assign_spans
from dptsep.diarization.config import DiarizationConfig
from dptsep.diarization.features import WindowFeatures
from dptsep.diarization.frames import FRAME_SECONDS, normalize
from dptsep.diarization.pooling import SpanEmbeddings, compute_span_weights, concatenate_spans, pool_spans
from dptsep.diarization.segments import SegmentBuilder
from dptsep.models.speaker_embedding import SimilarityThresholds

HISTORY_SECONDS = 120  # of speech per output
MAX_OUTLIER_FRACTION = 0.12  # A stream cannot correct a first turn later, so it accepts a speaker sooner.


class PastWindow(NamedTuple):
    spans: SpanEmbeddings
    output_seconds: np.ndarray
    """(spans, outputs): how much of each span went to each output."""


class OnlineDiarizer:
    def __init__(
        self,
        output_count: int,
        frame_seconds: float,
        thresholds: SimilarityThresholds,
        config: DiarizationConfig = DiarizationConfig(),
    ) -> None:
        self.output_count, self.config = output_count, config
        clustering = replace(config.clustering, max_outlier_fraction=MAX_OUTLIER_FRACTION)
        self.clusterer = SpeakerClusterer(clustering, thresholds)
        self.level = SpeechLevel(config.activity)
        self.segment_builder = SegmentBuilder(frame_seconds, config.activity)
        self.history: list[PastWindow] = []
        self.previous_assignment: np.ndarray | None = None

    def assign(self, features: WindowFeatures) -> np.ndarray:
        """The output of each estimate in each frame of the next window: (estimates, frames)"""
        self.level.update(features)
        features = self.level.suppress_crosstalk(features)
        spans = pool_spans(features, self.config.clustering)
        span_weights = compute_span_weights(features, self.config.clustering)

        # A new speaker prefers the output with the index of their estimate, if that is free.
        preferences = (
            1e-3 * span_weights.sum(2) @ np.eye(span_weights.shape[1], self.output_count) * FRAME_SECONDS
        )
        centroids = self._estimate_centroids([*self.history, PastWindow(spans, preferences)])
        assignment = assign_frames(features, centroids, self.previous_assignment, self.config.assignment)

        masks = get_speaker_masks(assignment, self.output_count)
        self._remember(PastWindow(spans, np.einsum("nef,oef->no", span_weights, masks) * FRAME_SECONDS))
        self.segment_builder.push(detect_speakers(features, assignment, self.output_count))
        self.previous_assignment = assignment
        return assignment

    def _estimate_centroids(self, windows: list[PastWindow]) -> np.ndarray:
        """(outputs, embedding_size), zero for an output without a speaker."""
        spans = concatenate_spans(window.spans for window in windows)
        centroids = np.zeros((self.output_count, spans.sums.shape[1]))
        if clusters := self.clusterer.cluster(spans, max_speakers=self.output_count):
            membership = np.eye(len(clusters))[assign_spans(spans, clusters.sums)]
            shared_seconds = membership.T @ np.concatenate([window.output_seconds for window in windows])
            centroids[match_greedily(shared_seconds)] = normalize(clusters.sums)
        return centroids

    def _remember(self, window: PastWindow) -> None:
        """Add `window`, and drop those whose main output has enough later speech."""
        later_seconds, kept = np.zeros(self.output_count), []
        for past in reversed([*self.history, window]):
            seconds = past.output_seconds.sum(0)
            if seconds.any() and later_seconds[seconds.argmax()] < HISTORY_SECONDS:
                kept.append(past)
                later_seconds[seconds.argmax()] += seconds.max()
        self.history = kept[::-1]
