"""Which parts a network is made of, and whether they fit together."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, SerializeAsAny, model_validator

from dptsep.models.attractor import AttractorConfig
from dptsep.models.bands import BandsConfig
from dptsep.models.coder import EncoderConfig
from dptsep.models.layers import AnyLayer, Site
from dptsep.models.learned import LearnedConfig
from dptsep.models.norms import NormConfig
from dptsep.models.positions import Positions
from dptsep.utils.components import by_name
from dptsep.utils.settings import Settings

MAX_PARAMETERS = 250_000_000

ENCODERS: dict[str, type[EncoderConfig]] = {"bands": BandsConfig, "learned": LearnedConfig}

Task = Literal["denoise", "separate"]
"""Separate and remove the background, or separate only."""
TASKS: tuple[Task, ...] = get_args(Task)


class ModelConfig(Settings):
    sample_rate: int = Field(ge=4000, le=192_000)
    speakers: int = Field(2, ge=1, le=20)
    """With an attractor, the most."""
    width: int = Field(64, ge=1, le=4096)
    blocks: int = Field(6, ge=1, le=64)
    causal: bool = False
    encoder: Annotated[SerializeAsAny[EncoderConfig], by_name("dptsep.encoders", ENCODERS)]
    positions: Positions = "none"
    norm: NormConfig = NormConfig()
    dropout: float = Field(0.0, ge=0, lt=1)
    intra: tuple[AnyLayer, ...] = Field(max_length=8)
    inter: tuple[AnyLayer, ...] = Field(max_length=8)
    attractor: AttractorConfig | None = None
    task: Task | None = None
    """If it is set, the network learns both tasks, and does this one unless it is told otherwise."""
    calibrated: bool = False
    """The tracks come out at their true level. Training sets this; SI-SNR alone leaves the level free."""
    raw_input: bool = False
    """A peer's network, which gets its input as it is: neither levelled nor freed of an offset."""

    def site(self, causal: bool = False) -> Site:
        return Site(self.width, causal, self.positions == "rotary", len(TASKS) if self.task else 1)

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if not self.intra + self.inter:
            raise ValueError("intra and inter cannot both be empty")
        self.encoder.check(self.width)
        for layers, site in ((self.intra, self.site()), (self.inter, self.site(self.causal))):
            for layer in layers:
                layer.check(site)
        if self.attractor and self.width % self.attractor.heads:
            raise ValueError(f"width {self.width} cannot be split into {self.attractor.heads} heads")
        return self

    @model_validator(mode="after")
    def _causal_parts_stream(self) -> Self:
        whole = [self.encoder.name] * (not self.encoder.streams)
        whole += [layer.name for layer in self.inter if not layer.streams]
        whole += ["global"] * (self.norm.name == "global") + ["attractor"] * bool(self.attractor)
        whole += [self.positions] * self.positions.startswith("sinusoidal")
        if self.causal and whole:
            raise ValueError(f"a causal model cannot use {whole[0]!r} across time: it needs the whole signal")
        return self

    @model_validator(mode="after")
    def _is_not_huge(self) -> Self:
        size = self.blocks * sum(layer.weights(self.width) for layer in self.intra + self.inter)
        size += self.encoder.weights(self.width, self.speakers)
        size += self.attractor.weights(self.width) if self.attractor else 0
        if size > MAX_PARAMETERS:
            raise ValueError(f"this asks for about {size:,} parameters; the limit is {MAX_PARAMETERS:,}")
        return self
