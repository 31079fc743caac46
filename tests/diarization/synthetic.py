"""Window features of speakers whose vectors are known, so that no network is needed."""

import numpy as np

from dptsep.diarization.features import WindowFeatures
from dptsep.diarization.frames import normalize
from dptsep.models.speaker_embedding import SimilarityThresholds

THRESHOLDS = SimilarityThresholds(same_speaker=0.6, identical=0.9, noise_seconds=0.2)
VOICES = np.eye(32)
SILENT, WINDOW_FRAMES = -1, 150


def make_window(turns, index=0, shared=0.0, correlation=0.0, power=1.0):
    """`turns` are (estimate, speaker, first frame, last frame). `shared` makes all voices more similar."""
    speakers = np.full((2, WINDOW_FRAMES), SILENT)
    for estimate, speaker, start, stop in turns:
        speakers[estimate, start:stop] = speaker
    activity = (speakers != SILENT).astype(float)
    noise = np.random.default_rng(index).normal(0, 0.3, (*speakers.shape, len(VOICES)))
    vectors = normalize(normalize(VOICES[speakers] + shared * VOICES[-1]) + noise)
    ones = np.ones(speakers.shape)
    return WindowFeatures(
        index * WINDOW_FRAMES, vectors, activity, ones, power * ones, correlation * ones, np.zeros((2, 2, 0))
    )


def make_turn_windows(speakers, **options):
    """A window for each of `speakers`, who talks throughout it."""
    return [make_window([(0, speaker, 0, 150)], index, **options) for index, speaker in enumerate(speakers)]
