"""PESQ for signals of any length."""

import math

import numpy as np
import pesq
import soxr

from dptsep.scoring.metrics import UndefinedMetricError
from dptsep.scoring.speech_blocks import BLOCKS_PER_SECOND, find_speech_blocks

# The reference code overruns a buffer above 50 utterances. Each takes 0.39 s or more, with its pause.
MAX_SEGMENT_SECONDS = 18
MIN_PESQ = 1.0


def _compute_segment_pesq(estimate: np.ndarray, reference: np.ndarray, sample_rate: int) -> float:
    target_rate, mode = (16000, "wb") if sample_rate >= 16000 else (8000, "nb")
    if sample_rate != target_rate:
        estimate, reference = (soxr.resample(x, sample_rate, target_rate) for x in (estimate, reference))
    try:
        return pesq.pesq(target_rate, reference, estimate, mode)
    except pesq.BufferTooShortError:
        raise UndefinedMetricError("too short") from None
    except pesq.PesqError:
        raise UndefinedMetricError("no speech found") from None
    except ValueError:  # Level alignment divides by the estimate's power, and the score is NaN.
        return MIN_PESQ


def compute_pesq(estimate: np.ndarray, reference: np.ndarray, sample_rate: int) -> float:
    """Wide-band at 16 kHz and above, narrow-band below.

    Long signals are cut into equal segments, which are weighted by the reference's speech in them.
    """
    segment_count = math.ceil(len(reference) / (MAX_SEGMENT_SECONDS * sample_rate))
    if segment_count <= 1:
        if not estimate.any():
            raise UndefinedMetricError("a track is silent")
        return _compute_segment_pesq(estimate, reference, sample_rate)
    block_length = sample_rate // BLOCKS_PER_SECOND
    speech_blocks = np.flatnonzero(find_speech_blocks(reference[None], sample_rate))
    segment_indices = ((speech_blocks + 0.5) * block_length * segment_count / len(reference)).astype(int)
    estimates, references = np.array_split(estimate, segment_count), np.array_split(reference, segment_count)
    values, weights = [], []
    for index, block_count in zip(*np.unique(segment_indices, return_counts=True)):
        try:
            values.append(_compute_segment_pesq(estimates[index], references[index], sample_rate))
        except UndefinedMetricError:
            continue
        weights.append(block_count)
    if not values:
        raise UndefinedMetricError("no speech found")
    return float(np.average(values, weights=weights))
