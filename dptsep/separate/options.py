"""The options that calls, streams and files have in common."""

from dataclasses import dataclass
from numbers import Integral
from typing import Literal

from dptsep.diarization.config import ClusteringConfig
from dptsep.diarization.enrollment import EnrolledSpeaker
from dptsep.errors import DptsepError
from dptsep.models.config import ModelConfig
from dptsep.outputs.names import RESIDUAL_LABEL, get_speaker_label

Channel = Literal["auto", "mix", "each"] | int


@dataclass(frozen=True)
class SeparationOptions:
    channel: Channel = "auto"
    speakers: int | None = None
    residual: bool = False
    enrolled: tuple[EnrolledSpeaker, ...] = ()

    def __post_init__(self) -> None:
        speakers, limit = self.speakers, ClusteringConfig.max_speakers
        if speakers is not None:
            if not isinstance(speakers, Integral) or not 1 <= speakers <= limit:
                raise DptsepError(f"speakers must be an integer from 1 to {limit}, not {speakers!r}")
            object.__setattr__(self, "speakers", int(speakers))
        if isinstance(self.channel, Integral):
            object.__setattr__(self, "channel", int(self.channel))

    def check_model(self, config: ModelConfig) -> None:
        if config.causal and self.speakers not in (None, config.speakers):
            raise DptsepError(
                f"a causal model gives its {config.speakers} tracks, and cannot give {self.speakers}"
            )

    def select_channels(self, channel_count: int) -> dict[str, list[int]]:
        """The indices of the channels that are separated together, by the prefix of their tracks' labels."""
        if self.channel in ("auto", "mix"):
            return {"": list(range(channel_count))}
        if self.channel == "each":
            return {f"c{index + 1}_": [index] for index in range(channel_count)}
        if self.channel not in range(1, channel_count + 1):
            raise DptsepError(
                f"channel must be auto, mix, each or from 1 to {channel_count}, not {self.channel!r}"
            )
        return {"": [int(self.channel) - 1]}

    def get_labels(self, prefix: str, speaker_count: int) -> list[str]:
        labels = [get_speaker_label(index) for index in range(speaker_count)] + [
            RESIDUAL_LABEL
        ] * self.residual
        return [prefix + label for label in labels]
