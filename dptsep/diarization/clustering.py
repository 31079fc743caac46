"""Agglomerative clustering of span embeddings, which also counts the speakers.

Two clusters are one speaker if their centroids are similar. The cosine of two centroids is corrected for
how little speech they rest on, so one threshold serves a backchannel and a monologue. It is lowered by the
fraction of time that both were active at once, since one speaker is not two sources.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dptsep.diarization.config import ClusteringConfig
from dptsep.diarization.enrollment import EnrolledSpeaker, compute_margins, find_conflicts
from dptsep.diarization.frames import normalize
from dptsep.diarization.pooling import SpanEmbeddings
from dptsep.models.speaker_embedding import SimilarityThresholds


@dataclass(frozen=True)
class Clusters:
    sums: np.ndarray
    """(clusters, embedding_size)"""
    seconds: np.ndarray
    """(clusters,)"""
    concurrent_seconds: np.ndarray
    """(clusters, clusters)"""

    @classmethod
    def from_labels(cls, spans: SpanEmbeddings, labels: np.ndarray, cluster_count: int) -> Self:
        sums = np.zeros((cluster_count, spans.sums.shape[1]))
        np.add.at(sums, labels, spans.sums)
        concurrent = np.zeros((cluster_count, cluster_count))
        partner_labels = labels[np.arange(len(labels)) + spans.partner_offsets]
        np.add.at(concurrent, (labels, partner_labels), spans.concurrent_seconds)
        return cls(sums, np.bincount(labels, spans.seconds, cluster_count), (concurrent + concurrent.T) / 2)

    def __len__(self) -> int:
        return len(self.seconds)

    def select(self, indices: np.ndarray) -> "Clusters":
        return Clusters(
            self.sums[indices], self.seconds[indices], self.concurrent_seconds[indices][:, indices]
        )

    def merge(self, scores: np.ndarray) -> "Clusters":
        """Join the pair with the highest of `scores` (clusters, clusters)."""
        kept, removed = divmod(int(scores.argmax()), len(self))
        sums, seconds, concurrent = self.sums.copy(), self.seconds.copy(), self.concurrent_seconds.copy()
        for values in (sums, seconds, concurrent, concurrent.T):
            values[kept] += values[removed]
        return Clusters(sums, seconds, concurrent).select(np.arange(len(self)) != removed)


def assign_spans(spans: SpanEmbeddings, centroids: np.ndarray) -> np.ndarray:
    """The index of each span's nearest centroid."""
    return (spans.sums @ normalize(centroids).astype(np.float32).T).argmax(1)


class SpeakerClusterer:
    def __init__(
        self,
        config: ClusteringConfig,
        thresholds: SimilarityThresholds,
        enrolled: Sequence[EnrolledSpeaker] = (),
    ) -> None:
        self.config, self.thresholds, self.enrolled = config, thresholds, enrolled

    def cluster(
        self, spans: SpanEmbeddings, speaker_count: int | None = None, max_speakers: int | None = None
    ) -> Clusters:
        """One cluster per speaker. With `speaker_count` there are fewer only if no other voice is found."""
        if not len(spans.seconds):
            return Clusters.from_labels(spans, np.zeros(0, int), 0)
        min_seconds = self._get_min_speaker_seconds(spans.seconds.sum())
        clusters = self._initialize(spans)
        for _ in range(self.config.iteration_count):
            clusters = self._merge_similar(clusters, min_seconds, speaker_count)
            support = self._compute_support(clusters)
            clusters = clusters.select(support >= min(min_seconds, support.max()))
            while len(clusters) > (speaker_count or max_speakers or self.config.max_speakers):
                clusters = clusters.merge(-_compute_merge_loss(clusters))
            clusters = _regroup(spans, clusters.sums)
        return clusters

    def _merge_similar(self, clusters: Clusters, min_seconds: float, speaker_count: int | None) -> Clusters:
        while len(clusters) > 1:
            similarity = self.compute_similarity(clusters)
            if len(self.enrolled) > 1:
                margins = compute_margins(clusters.sums, clusters.seconds, self.enrolled, self.thresholds)
                similarity[find_conflicts(margins, clusters.seconds)] = -np.inf
            is_speaker = self._compute_support(clusters) >= min_seconds
            if speaker_count and is_speaker.sum() <= speaker_count:
                is_needed = np.outer(is_speaker, is_speaker) & (similarity < self.thresholds.identical)
                similarity[is_needed] = -np.inf
            if similarity.max() < self.thresholds.same_speaker:
                break
            clusters = clusters.merge(similarity)
        return clusters

    def _compute_support(self, clusters: Clusters) -> np.ndarray:
        """Seconds of evidence that each cluster is a speaker. Speech during another's counts extra."""
        concurrent_seconds = clusters.concurrent_seconds.sum(1) - np.diag(clusters.concurrent_seconds)
        return clusters.seconds + self.config.concurrent_support_weight * concurrent_seconds

    def compute_similarity(self, clusters: Clusters) -> np.ndarray:
        """(clusters, clusters): about 1 for two samples of one speaker. The diagonal is minus infinity."""
        seconds = clusters.seconds + 1e-9
        scaled = normalize(clusters.sums) * np.sqrt(1 + self.thresholds.noise_seconds / seconds)[:, None]
        concurrency = clusters.concurrent_seconds / np.minimum.outer(seconds, seconds)
        similarity = scaled @ scaled.T * (1 - self.config.concurrency_weight * concurrency).clip(0)
        np.fill_diagonal(similarity, -np.inf)
        return similarity

    def compute_confidences(self, speakers: Clusters) -> np.ndarray:
        """From 0 to 1. Below 0.5, a speaker is too similar to another, or often seems to be two at once."""
        similarity = self.compute_similarity(speakers).max(1)
        self_concurrency = np.diag(speakers.concurrent_seconds) / (speakers.seconds + 1e-9)
        distinctness = (1 - similarity) / (2 * (1 - self.thresholds.same_speaker))
        purity = 1 - self_concurrency / (2 * self.config.max_self_concurrency)
        return np.minimum(distinctness, purity).clip(0, 1)

    def _get_min_speaker_seconds(self, total_seconds: float) -> float:
        config = self.config
        relative_seconds = min(config.min_speaker_fraction * total_seconds, config.max_outlier_seconds)
        return min(
            max(config.min_speaker_seconds, relative_seconds), config.max_outlier_fraction * total_seconds
        )

    def _initialize(self, spans: SpanEmbeddings, iteration_count: int = 5) -> Clusters:
        """A cluster for each span or, so that the cost stays linear, a fixed number found by k-means."""
        span_count, cluster_count = len(spans.seconds), self.config.max_initial_clusters
        if span_count <= cluster_count:
            return Clusters.from_labels(spans, np.arange(span_count), span_count)
        centroids = spans.sums[np.linspace(0, span_count - 1, cluster_count).astype(int)]
        for _ in range(iteration_count):
            centroids = _regroup(spans, centroids).sums
        return _regroup(spans, centroids)


def _regroup(spans: SpanEmbeddings, centroids: np.ndarray) -> Clusters:
    """One step of k-means. Clusters that become empty are dropped."""
    clusters = Clusters.from_labels(spans, assign_spans(spans, centroids), len(centroids))
    return clusters.select(clusters.seconds > 0)


def _compute_merge_loss(clusters: Clusters) -> np.ndarray:
    """What joining each pair costs in the k-means objective, which is little if one of them is small."""
    norms = np.linalg.norm(clusters.sums, axis=1)
    loss = norms[:, None] + norms - np.linalg.norm(clusters.sums[:, None] + clusters.sums, axis=2)
    np.fill_diagonal(loss, np.inf)
    return loss
