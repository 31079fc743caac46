"""The fraction of speech that lies on its speaker's track."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from dptsep.scoring.annotations import Segment
from dptsep.scoring.metrics import UndefinedMetricError
from dptsep.scoring.speech_blocks import find_speech_blocks, split_blocks


def compute_on_track_fraction(
    tracks: np.ndarray, sources: np.ndarray, sample_rate: int, turns: Sequence[Segment] = ()
) -> float:
    """The fraction of the sources' speech blocks whose largest inner product is with their own track.

    `tracks` and `sources` are (n, time), and are paired one to one so that the fraction is highest.
    """
    is_speech = find_speech_blocks(sources, sample_rate, turns)
    if not is_speech.any():
        raise UndefinedMetricError("too little speech")
    products = np.einsum(
        "sbn,tbn->sbt", split_blocks(sources, sample_rate), split_blocks(tracks, sample_rate)
    )
    is_best = products.argmax(2)[..., None] == np.arange(len(tracks))
    block_counts = (is_best & is_speech[..., None] & products.any(2, keepdims=True)).sum(1)
    return float(block_counts[linear_sum_assignment(block_counts, maximize=True)].sum() / is_speech.sum())
