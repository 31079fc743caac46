"""How well a model keeps each speaker of a conversation on one track."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from dptsep.evaluation.conversation_simulator import SAMPLE_RATE, derive_turns
from dptsep.evaluation.results import Values
from dptsep.scoring.annotations import Segment, list_speakers
from dptsep.scoring.error_rates import compute_der
from dptsep.scoring.on_track import compute_on_track_fraction
from dptsep.scoring.signals import compute_si_snri, match_tracks
from dptsep.scoring.speech_blocks import rasterize_turns, split_blocks
from dptsep.separate.separator import Separator

MIN_SPEECH_POWER = 1e-4


def compute_idle_level(tracks: np.ndarray, matched_tracks: np.ndarray, sources: np.ndarray) -> float:
    """The median level of all other tracks against the speaker's own, in blocks where one speaks alone."""
    track_power, matched_power, source_power = (
        np.square(split_blocks(signals, SAMPLE_RATE)).mean(2, np.float64)
        for signals in (tracks, matched_tracks, sources)
    )
    is_alone = ((source_power > 0).sum(0) == 1) & (source_power.sum(0) > MIN_SPEECH_POWER)
    own_power = (matched_power * (source_power > 0)).sum(0)
    other_power = (track_power.sum(0) - own_power).clip(0)
    return float(np.median(10 * np.log10((other_power + 1e-20) / (own_power + 1e-20))[is_alone]))


def measure_conversation(separator: Separator, sources: np.ndarray, oracle_count: bool) -> Values:
    """The metrics of `dptsep score`, and the idle level. `oracle_count` gives the number of speakers."""
    sources = sources[sources.any(1)]
    mixture, turns = sources.sum(0), derive_turns(sources)
    result = separator.separate(mixture, SAMPLE_RATE, speakers=len(sources) if oracle_count else None)
    hypothesis = [Segment(segment.start, segment.end, str(segment.speaker)) for segment in result.segments]
    matched_tracks, errors = match_tracks(result.tracks, sources), compute_der(hypothesis, turns)
    return {
        "on_track": compute_on_track_fraction(result.tracks, sources, SAMPLE_RATE, turns),
        "si_snri": float(compute_si_snri(matched_tracks, sources, mixture).mean()),
        "idle_level": compute_idle_level(result.tracks, matched_tracks, sources),
        "der": errors["der"],
        "speech_seconds": errors["speech_seconds"],
        "speaker_count_error": abs(len(list_speakers(hypothesis)) - len(sources)),
    }


def summarize_conversations(cases: list[Values]) -> Values:
    """Means, except that DER is pooled."""
    columns = {name: [case[name] for case in cases] for name in cases[0]}
    speech_seconds = columns.pop("speech_seconds")
    return {"count": len(cases)} | {
        name: float(np.average(values, weights=speech_seconds if name == "der" else None))
        for name, values in columns.items()
    }


def compute_leads(tracks: np.ndarray, turns: list[Segment], sample_rate: int) -> dict[str, float]:
    """By speaker: the level in dB of their track over all others, while they speak alone."""
    is_speaking = rasterize_turns(turns, tracks.shape[1], sample_rate)
    energy = (is_speaking & (is_speaking.sum(0) == 1)) @ np.square(tracks, dtype=np.float64).T
    leads = 10 * np.log10((energy + 1e-9) / (energy.sum(1, keepdims=True) - energy + 1e-9))
    return dict(zip(list_speakers(turns), leads[linear_sum_assignment(leads, maximize=True)].tolist()))
