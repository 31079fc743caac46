"""The conditions under which speakers are mixed."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from dptsep.utils.settings import Settings

Probability = Annotated[float, Field(ge=0, le=1)]

ACTIVITY_PATTERNS = ("partial", "turns", "conversation", "fewer", "lone", "nobody")
BACKGROUNDS = ("noise", "babble", "music")
ROOM_KINDS = ("room", "measured_room")


class MixingConfig(Settings):
    """A probability applies to each mixture. The defaults give clean, fully overlapped speech."""

    speed: float = Field(0.12, ge=0, le=0.5)
    """The largest relative change of a speaker's speed and pitch."""
    tilt_db: float = Field(3.0, ge=0, le=20)
    level_db: float = Field(10.0, ge=0, le=40)
    """The largest level difference between two speakers; small ones are more frequent."""
    same_corpus: Probability = 0.85
    """Speakers whose names agree up to the first dash, so that the microphone is no cue."""
    corpus_weights: dict[str, Annotated[float, Field(ge=0)]] = Field(default_factory=dict)
    """Factors on how often the speakers of a corpus are sampled."""

    partial: Probability = 0
    turns: Probability = 0
    conversation: Probability = 0
    fewer: Probability = 0
    """One speaker less than the model has outputs."""
    lone: Probability = 0
    nobody: Probability = 0

    noise: Probability = 0
    babble: Probability = 0
    music: Probability = 0
    noise_snr_db: tuple[float, float] = (3.0, 30.0)

    room: Probability = 0
    rooms: int = Field(300, ge=1, le=100_000)
    measured_room: Probability = 0
    moving: Probability = 0
    """The first speaker changes level, and position in the room."""
    narrowband: Probability = 0
    codec: Probability = 0
    leading_silence: Probability = 0

    @model_validator(mode="after")
    def _check_exclusive_probabilities(self) -> Self:
        for keys in (ACTIVITY_PATTERNS, BACKGROUNDS, ROOM_KINDS):
            if (total := sum(getattr(self, key) for key in keys)) > 1 + 1e-9:
                raise ValueError(f"{' + '.join(keys)} is {total:g}, but must not exceed 1")
        return self
