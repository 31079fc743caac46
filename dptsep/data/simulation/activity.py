"""Sampling when each speaker of a mixture talks, and which part of their recordings is played."""

import math
from collections.abc import Callable
from random import Random
from typing import NamedTuple

TURN_SECONDS = (0.3, 5.0)
BACKCHANNEL_SECONDS = (0.2, 0.5)
BACKCHANNEL_PROBABILITY, OVERLAP_PROBABILITY, SPEAKER_CHANGE_PROBABILITY = 0.25, 0.35, 0.8
MAX_OVERLAP_SECONDS, MAX_GAP_SECONDS = 1.5, 2.5
TURN_LEVEL_DB = 3.0


class Turn(NamedTuple):
    speaker: int
    start: float
    end: float
    """Seconds from the start of the crop; either may lie outside it."""
    offset: float
    """Seconds into the speaker's recordings."""
    gain_db: float = 0.0


SnapToPause = Callable[[int, float], float]
"""A speaker and an offset in seconds -> the offset of their next pause."""


def sample_handovers(rng: Random, offsets: list[float], seconds: float, overlap: float) -> list[Turn]:
    """One turn per speaker. Neighbors share twice `overlap` of the crop; a negative one leaves a gap."""
    count, shift = len(offsets), rng.uniform(-0.7, 0.7)
    changes = [-math.inf, *(seconds * (index + shift) / count for index in range(1, count)), math.inf]
    return [
        Turn(speaker, changes[speaker] - overlap * seconds, changes[speaker + 1] + overlap * seconds, offset)
        for speaker, offset in enumerate(offsets)
    ]


def sample_conversation(rng: Random, offsets: list[float], seconds: float, snap: SnapToPause) -> list[Turn]:
    """Turns that start and end at pauses, with gaps, overlaps and back-channels."""
    offsets, turns = list(offsets), []
    busy_until = [-math.inf] * len(offsets)

    def add_turn(speaker: int, start: float, duration: float) -> None:
        offset = snap(speaker, offsets[speaker])
        offsets[speaker] = snap(speaker, offset + duration)
        start = max(start, busy_until[speaker])
        busy_until[speaker] = end = start + offsets[speaker] - offset
        turns.append(Turn(speaker, start, end, offset, rng.uniform(-TURN_LEVEL_DB, TURN_LEVEL_DB)))

    speaker, start = 0, rng.uniform(-0.25, 0.2) * seconds
    while start < seconds:
        add_turn(speaker, start, math.exp(rng.uniform(*map(math.log, TURN_SECONDS))))
        turn = turns[-1]
        listener = rng.choice([other for other in range(len(offsets)) if other != speaker] or [speaker])
        if listener != speaker and turn.end - turn.start > 1.5 and rng.random() < BACKCHANNEL_PROBABILITY:
            add_turn(listener, rng.uniform(turn.start + 0.3, turn.end), rng.uniform(*BACKCHANNEL_SECONDS))
        overlaps = rng.random() < OVERLAP_PROBABILITY
        gap = -rng.uniform(0, MAX_OVERLAP_SECONDS) if overlaps else MAX_GAP_SECONDS * rng.random() ** 3
        start = max(max(busy_until) + gap, turn.start)
        speaker = listener if rng.random() < SPEAKER_CHANGE_PROBABILITY else speaker
    return turns


def sample_turns(
    rng: Random, pattern: str | None, offsets: list[float], seconds: float, snap: SnapToPause
) -> list[Turn]:
    """`pattern` is one of ACTIVITY_PATTERNS, or None for full overlap. There is one offset per speaker."""
    match pattern:
        case "partial":
            return sample_handovers(rng, offsets, seconds, rng.uniform(0, 0.4))
        case "turns":
            return sample_handovers(rng, offsets, seconds, rng.uniform(-0.05, 0))
        case "conversation":
            return sample_conversation(rng, offsets, seconds, snap)
        case "lone" if rng.random() < 0.5:
            return sample_conversation(rng, offsets[:1], seconds, snap)
    active_count = {"fewer": len(offsets) - 1, "lone": 1, "nobody": 0, None: len(offsets)}[pattern]
    return [Turn(speaker, -math.inf, math.inf, offsets[speaker]) for speaker in range(active_count)]
