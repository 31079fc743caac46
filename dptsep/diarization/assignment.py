"""Assigning each frame of each source estimate to a speaker, by Viterbi decoding.

A separator gives a window's estimates in any order, and after a pause an estimate may continue with another
speaker. A state is a tuple with the speaker of each estimate. Its emission score is the similarity of the
frame vectors to those speakers' centroids, plus the agreement with the previous window where they overlap.
A transition costs little only where the estimates that change speaker are silent.
"""

from itertools import product

import numpy as np

from dptsep.diarization.config import AssignmentConfig
from dptsep.diarization.features import WindowFeatures
from dptsep.diarization.frames import apply_ramp, compute_moving_mean

NON_SPEECH_WEIGHT = 0.3  # Laughter and whispers may not count as speech, yet say who the speaker is.
TIE_BREAKER = 1e-6


def viterbi_decode(emission_scores: np.ndarray, changes: np.ndarray, switch_costs: np.ndarray) -> np.ndarray:
    """The best state of each frame.

    `emission_scores` is (frames, states). `changes` (states, states, estimates) is 1 for each estimate whose
    speaker a transition changes, and `switch_costs` (frames, estimates) is the cost of that.
    """
    totals, backpointers = emission_scores[0], []
    for scores, costs in zip(emission_scores[1:], switch_costs[1:]):
        candidates = totals - changes @ costs
        backpointers.append(candidates.argmax(1))
        totals = candidates.max(1) + scores
    path = [totals.argmax()]
    for pointers in reversed(backpointers):
        path.append(pointers[path[-1]])
    return np.array(path[::-1])


def match_greedily(scores: np.ndarray) -> np.ndarray:
    """The column of each row, best pairs first. Columns are reused only after all have been taken."""
    columns, remaining = scores.argmax(1), scores.astype(float)
    for _ in range(min(scores.shape)):
        row, column = divmod(int(remaining.argmax()), scores.shape[1])
        columns[row] = column
        remaining[row] = remaining[:, column] = -np.inf
    return columns


def assign_frames(
    features: WindowFeatures, centroids: np.ndarray, previous: np.ndarray | None, config: AssignmentConfig
) -> np.ndarray:
    """The speaker of each estimate in each frame: (estimates, frames)

    `centroids` (speakers, embedding_size) are unit vectors, or zero for a speaker who has not been heard.
    `previous` is the assignment of the previous window.
    """
    scores = _compute_speaker_scores(features, centroids, previous, config)
    states = _enumerate_states(scores, config)
    estimate_indices = np.arange(len(scores))
    emission_scores = scores[estimate_indices, :, states].sum(1).T

    is_known = centroids.any(1).sum() >= min(len(centroids), len(scores))
    for first, second in zip(*np.triu_indices(len(scores), 1)):
        pair = [first, second]
        is_one_voice = apply_ramp(features.correlation[pair].min(0), config.same_voice_correlation)
        known_costs = config.speech_merge_cost - config.same_voice_score * is_one_voice
        merge_costs = known_costs if is_known else config.unknown_merge_cost
        costs = config.silent_merge_cost + merge_costs * features.activity[pair].min(0)
        emission_scores -= np.outer(costs, states[:, first] == states[:, second])

    switch_costs = config.silent_switch_cost + config.speech_switch_cost * compute_moving_mean(
        features.activity, 5
    )
    path = viterbi_decode(emission_scores, (states[:, None] != states).astype(float), switch_costs.T)
    return states[path].T.astype(np.int8)


def get_speaker_masks(assignment: np.ndarray, speaker_count: int) -> np.ndarray:
    """(estimates, frames) -> one-hot (speakers, estimates, frames)"""
    return (assignment == np.arange(speaker_count)[:, None, None]).astype(np.float32)


def detect_speakers(features: WindowFeatures, assignment: np.ndarray, speaker_count: int) -> np.ndarray:
    """Who speaks in each frame that the previous window did not cover: (speakers, frames)"""
    speech = (get_speaker_masks(assignment, speaker_count) * features.speech).sum(1)
    return speech[:, features.shared_frame_count :] > 0.5


def _compute_speaker_scores(
    features: WindowFeatures, centroids: np.ndarray, previous: np.ndarray | None, config: AssignmentConfig
) -> np.ndarray:
    """(estimates, frames, speakers)"""
    weights = np.maximum(features.speech_probability, NON_SPEECH_WEIGHT)
    scores = features.vectors @ centroids.T * weights[..., None]
    if previous is not None and (shared := features.shared_frame_count):
        masks = get_speaker_masks(previous[:, -shared:], len(centroids))
        scores[:, :shared] += config.overlap_weight * np.einsum(
            "epf,spf->efs", features.overlap_similarity, masks
        )
    # Without any evidence, the estimates keep the separator's order.
    return scores * features.activity[..., None] + TIE_BREAKER * np.eye(len(scores), len(centroids))[:, None]


def _enumerate_states(scores: np.ndarray, config: AssignmentConfig) -> np.ndarray:
    """(states, estimates), over the speakers who are the best match most often in this window."""
    estimate_count, _, speaker_count = scores.shape
    candidate_count = min(max(config.max_candidates, estimate_count), speaker_count)
    if candidate_count**estimate_count > config.max_states:
        return match_greedily(scores.sum(1))[None]
    smoothed = compute_moving_mean(scores.transpose(2, 0, 1), 13)
    support = (smoothed * (smoothed == smoothed.max(0))).sum((1, 2))
    candidates = np.sort(np.argsort(-support, kind="stable")[:candidate_count])
    return np.array(list(product(candidates, repeat=estimate_count)))
