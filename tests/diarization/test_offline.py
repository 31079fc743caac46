import time
from dataclasses import replace

import numpy as np
import pytest

from dptsep.diarization.assignment import assign_frames, match_greedily, viterbi_decode
from dptsep.diarization.clustering import SpeakerClusterer
from dptsep.diarization.config import AssignmentConfig, ClusteringConfig
from dptsep.diarization.offline import OfflineDiarizer
from dptsep.diarization.pooling import SpanEmbeddings
from tests.diarization.synthetic import THRESHOLDS, VOICES, make_turn_windows, make_window


def diarize(windows, speaker_count=None, min_tracks=1):
    return OfflineDiarizer(windows, 0.04, THRESHOLDS).diarize(speaker_count, min_tracks)


def get_window_speakers(diarization):
    return [int(assignment[0, 75]) for assignment in diarization.assignments]


@pytest.mark.parametrize("speaker_count", [1, 2, 3, 7])
def test_speakers_are_counted_and_numbered_by_first_speech(speaker_count):
    order = list(range(speaker_count))
    diarization = diarize(make_turn_windows([*order[::-1], *order]))
    assert get_window_speakers(diarization) == [*order, *order[::-1]]
    assert diarization.embeddings.argmax(1).tolist() == order[::-1]
    assert diarization.confidences.min() > 0.9


def test_unused_tracks_have_no_embedding_and_no_confidence():
    diarization = diarize(make_turn_windows([4, 4]), min_tracks=2)
    assert not diarization.embeddings[1].any() and diarization.confidences.tolist() == [1, 0]
    assert {segment.speaker for segment in diarization.segments} == {0}


def test_outlier_takes_no_cluster_from_two_similar_speakers():
    windows = [*make_turn_windows([0, 1] * 3, shared=1.0), make_window([(0, 2, 0, 40)], 6)]
    assert get_window_speakers(diarize(windows, 2))[:6] == [0, 1] * 3


def test_stated_count_splits_similar_speakers_with_low_confidence():
    windows = make_turn_windows([0, 1] * 3, shared=1.7)
    assert get_window_speakers(diarize(windows)) == [0] * 6
    diarization = diarize(windows, 2)
    assert get_window_speakers(diarization) == [0, 1] * 3 and diarization.confidences.max() < 0.5


def test_stated_count_does_not_split_one_speaker():
    assert get_window_speakers(diarize(make_turn_windows([0] * 6), 2)) == [0] * 6


@pytest.mark.parametrize(("correlation", "expected_count"), [(0.0, 2), (0.9, 1)])
def test_concurrent_estimates_are_two_speakers_unless_correlated(correlation, expected_count):
    window = make_window([(0, 0, 0, 150), (1, 1, 0, 150)], shared=1.7, correlation=correlation)
    assert len(diarize([window]).embeddings) == expected_count


def test_swap_inside_a_window_is_undone():
    swapped = make_window([(0, 0, 0, 60), (0, 1, 80, 150), (1, 1, 0, 60), (1, 0, 80, 150)], 2)
    assignment = diarize([*make_turn_windows([0, 1]), swapped]).assignments[2]
    assert assignment[:, [0, 59, 80, 149]].tolist() == [[0, 0, 1, 1], [1, 1, 0, 0]]


@pytest.mark.parametrize(("level_db", "expected_count"), [(-30, 2), (-60, 1)])
def test_quiet_speaker_counts_and_crosstalk_does_not(level_db, expected_count):
    quiet = make_window([(0, 1, 0, 150)], 2, power=10 ** (level_db / 10))
    assert len(diarize([*make_turn_windows([0, 0]), quiet]).get_speaking_order()) == expected_count


def test_ten_hours_are_clustered_in_seconds():
    rng, span_count = np.random.default_rng(0), 40_000
    sums = VOICES[rng.integers(12, size=span_count)] + rng.normal(0, 0.1, (span_count, len(VOICES)))
    spans = SpanEmbeddings(sums, np.ones(span_count), np.zeros(span_count, int), np.zeros(span_count))
    start = time.process_time()
    assert len(SpeakerClusterer(ClusteringConfig(), THRESHOLDS).cluster(spans)) == 12
    assert time.process_time() - start < 20


@pytest.mark.parametrize(("correlation", "expected_speakers"), [(0.0, [0, 1]), (0.9, [0, 0])])
def test_ambiguous_estimate_joins_the_voice_that_it_correlates_with(correlation, expected_speakers):
    features = replace(
        make_window([], correlation=correlation),
        vectors=np.array([[[1.0, 0.0]] * 150, [[0.7, 0.7]] * 150]),
        activity=np.ones((2, 150)),
        speech_probability=np.ones((2, 150)),
    )
    assert assign_frames(features, np.eye(2), None, AssignmentConfig())[:, 75].tolist() == expected_speakers


def test_viterbi_switches_only_where_the_gain_exceeds_the_cost():
    scores, changes = np.array([[1.0, 0], [0, 0.5], [1, 0], [0, 2], [0, 2]]), (1 - np.eye(2))[..., None]
    assert viterbi_decode(scores, changes, np.ones((5, 1))).tolist() == [0, 0, 0, 1, 1]


def test_greedy_matching_reuses_a_column_only_after_all_are_taken():
    assert match_greedily(np.array([[3, 2], [4, 0], [1, 0]])).tolist() == [1, 0, 0]
