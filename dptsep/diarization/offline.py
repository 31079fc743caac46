"""Diarizing a whole recording: cluster all its spans, then assign every frame."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dptsep.diarization.activity import SpeechLevel
from dptsep.diarization.assignment import assign_frames, detect_speakers, get_speaker_masks
from dptsep.diarization.clustering import Clusters, SpeakerClusterer
from dptsep.diarization.config import DiarizationConfig
from dptsep.diarization.enrollment import EnrolledSpeaker
from dptsep.diarization.features import WindowFeatures
from dptsep.diarization.frames import apply_ramp, normalize
from dptsep.diarization.pooling import concatenate_spans, pool_spans
from dptsep.diarization.segments import Segment, SegmentBuilder
from dptsep.models.speaker_embedding import SimilarityThresholds


@dataclass(frozen=True)
class Diarization:
    assignments: list[np.ndarray]
    """For each window, the speaker of each estimate in each frame: (estimates, frames)"""
    segments: list[Segment]
    embeddings: np.ndarray
    """(speakers, embedding_size): unit vectors, or zero for a speaker without speech."""
    confidences: np.ndarray
    """(speakers,), from 0 to 1. Below 0.5, a speaker's voice could not be told from another's."""

    def get_speaking_order(self) -> list[int]:
        """The speakers who have speech, by their first segment."""
        return list(dict.fromkeys(segment.speaker for segment in self.segments))

    def select(self, speakers: list[int]) -> "Diarization":
        """With `speakers` numbered from 0 in that order. It must have all speakers who have segments."""
        new_indices = np.full(len(self.embeddings), -1, np.int8)
        new_indices[speakers] = range(len(speakers))
        return Diarization(
            [new_indices[assignment] for assignment in self.assignments],
            sorted(segment._replace(speaker=speakers.index(segment.speaker)) for segment in self.segments),
            self.embeddings[speakers],
            self.confidences[speakers],
        )


class OfflineDiarizer:
    """`windows` is iterated several times, so it can be a store on disk. It must not be empty."""

    def __init__(
        self,
        windows: Iterable[WindowFeatures],
        frame_seconds: float,
        thresholds: SimilarityThresholds,
        config: DiarizationConfig = DiarizationConfig(),
        enrolled: Sequence[EnrolledSpeaker] = (),
    ) -> None:
        self.windows, self.frame_seconds, self.config = windows, frame_seconds, config
        self.clusterer = SpeakerClusterer(config.clustering, thresholds, enrolled)
        self.level = SpeechLevel(config.activity)
        for features in windows:
            self.level.update(features)
            self.estimate_count, _, self.embedding_size = features.vectors.shape
        self.spans = concatenate_spans(pool_spans(features, config.clustering) for features in self._read())

    def count_speakers(self) -> int:
        return len(self.clusterer.cluster(self.spans))

    def diarize(self, speaker_count: int | None = None, min_tracks: int = 1) -> Diarization:
        """Speakers are numbered by their first speech.

        Without `speaker_count` they are counted, and silent ones are appended up to `min_tracks`.
        """
        clusters = self.clusterer.cluster(self.spans, speaker_count)
        centroids = np.zeros((speaker_count or len(clusters) or min_tracks, self.embedding_size))
        centroids[: len(clusters)] = normalize(clusters.sums)
        assignments = self._assign(centroids)
        for _ in range(self.config.assignment.refinement_count if len(clusters) > 1 else 0):
            sums = self._pool_speakers(assignments, len(centroids)).sums
            centroids = normalize(sums) * centroids.any(1)[:, None]
            assignments = self._assign(centroids)
        track_count = max(len(centroids), min_tracks)
        diarization = self._summarize(assignments, track_count)
        return diarization.select(
            list(dict.fromkeys([*diarization.get_speaking_order(), *range(track_count)]))
        )

    def describe_estimates(self) -> Diarization:
        """For estimates that are each one speaker throughout, such as the channels of a call."""
        assignments = [np.indices(features.activity.shape, np.int8)[0] for features in self.windows]
        return self._summarize(assignments, self.estimate_count)

    def _read(self) -> Iterator[WindowFeatures]:
        return map(self.level.suppress_crosstalk, self.windows)

    def _assign(self, centroids: np.ndarray) -> list[np.ndarray]:
        assignments: list[np.ndarray] = []
        for features in self._read():
            previous = assignments[-1] if assignments else None
            assignments.append(assign_frames(features, centroids, previous, self.config.assignment))
        return assignments

    def _pool_speakers(self, assignments: list[np.ndarray], speaker_count: int) -> Clusters:
        """Of their concurrency, only that of each speaker with themselves is measured."""
        sums, seconds = np.zeros((speaker_count, self.embedding_size)), np.zeros(speaker_count)
        concurrent_seconds = np.zeros(speaker_count)
        for features, assignment in zip(self._read(), assignments):
            weights = get_speaker_masks(assignment, speaker_count) * features.new_speech
            sums += np.tensordot(weights, features.vectors, 2)
            seconds += weights.sum((1, 2)) * self.frame_seconds
            independent = (
                weights * apply_ramp(features.correlation, self.config.clustering.max_correlation)
            ).sum(1)
            concurrent_seconds += (independent - 1).clip(0).sum(1) * self.frame_seconds
        return Clusters(sums, seconds, np.diag(concurrent_seconds))

    def _summarize(self, assignments: list[np.ndarray], speaker_count: int) -> Diarization:
        builder = SegmentBuilder(self.frame_seconds, self.config.activity)
        for features, assignment in zip(self._read(), assignments):
            builder.push(detect_speakers(features, assignment, speaker_count))
        segments = builder.get_segments()
        has_speech = np.isin(np.arange(speaker_count), [segment.speaker for segment in segments])
        speakers, confidences = self._pool_speakers(assignments, speaker_count), np.zeros(speaker_count)
        if has_speech.any():
            confidences[has_speech] = self.clusterer.compute_confidences(speakers.select(has_speech))
        embeddings = normalize(speakers.sums) * has_speech[:, None]
        return Diarization(assignments, segments, embeddings.astype(np.float32), confidences)
