"""Everything that a training run is configured by."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from dptsep.data.simulation.config import MixingConfig
from dptsep.errors import DptsepError
from dptsep.models import speaker_embedding
from dptsep.models.config import ModelConfig
from dptsep.pretrained.loading import load_weighted
from dptsep.training.losses import find_loss
from dptsep.training.optimizers import OptimizerConfig
from dptsep.training.schedules import ScheduleConfig
from dptsep.utils.settings import Settings, parse_settings
from dptsep.utils.yaml_config import apply_overrides, read_yaml

# The wheel has a copy of `conf/`; a clone has the original.
PACKAGE = Path(__file__).parents[1]
CONFIG_DIRECTORY = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"


class DataConfig(Settings):
    seconds: float = Field(4.0, ge=0.05, le=600)
    batch_size: int = Field(4, ge=1, le=65536)
    """Per process and forward pass."""
    workers: int | None = Field(None, ge=0, le=256)
    """Loader processes. By default there are none on a CPU, where they would compete with the network."""
    valid_mixtures: int = Field(100, ge=1, le=100_000)
    """How many are mixed for validation from speakers. A data directory is used whole."""
    mask_padding: bool = False
    """Keep the padding of short utterances from the network and the loss. Each length takes its own pass."""
    mixing: MixingConfig = MixingConfig()
    cache: Path | None = None
    """Where decoded speakers and simulated rooms are kept; by default in the experiment directory."""


class FreezeConfig(Settings):
    weights: tuple[str, ...] = ()
    """Patterns of names, such as `coder.*`."""
    steps: int | None = Field(None, ge=0)
    """How long they stay as they are; by default to the end."""


class PresenceConfig(Settings):
    """An attractor's loss on whether each speaker exists."""

    weight: float = Field(5.0, ge=0)
    smoothing: float = Field(0.1, ge=0, lt=1)


class DistillConfig(Settings):
    teacher: str
    weight: float = Field(1.0, ge=0)
    mixtures: Path | None = None
    """Recordings with no references: a directory of them, or a data directory."""
    batch_size: int = Field(1, ge=1, le=65536)
    """How many crops of those go with each batch."""


class EarlyExitConfig(Settings):
    """A second head after the first blocks, which makes those a model of their own."""

    blocks: int = Field(ge=1)
    weight: float = Field(0.5, gt=0)


class TrainConfig(Settings):
    max_steps: int | None = Field(None, ge=1)
    max_minutes: float | None = Field(None, gt=0)
    seed: int = Field(0, ge=0, lt=2**32)
    loss: str = "si_snr"
    si_snr_steps: int = Field(0, ge=0)
    """A network that starts from random weights stalls on plain SNR, so it takes these steps on SI-SNR."""
    magnitude_weight: float = Field(0.0, ge=0)
    """Of an additional loss on compressed spectral magnitudes."""
    early_exit: EarlyExitConfig | None = None
    unlabeled: Literal["remix", "mixit"] = "remix"
    """How recordings without references are learned from."""
    task_balance: Literal["alternate", "gradnorm", "hard_first"] = "alternate"
    """For a model with two tasks."""
    presence: PresenceConfig = PresenceConfig()
    freeze: FreezeConfig = FreezeConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    schedule: ScheduleConfig = ScheduleConfig()
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    accumulate: int = Field(1, ge=1)
    clip: float = Field(5.0, gt=0)
    average: float = Field(0.0, ge=0, lt=1)
    """The decay of a running average of the weights, which is then what is validated and saved."""
    recompute: bool = False
    compile: bool | None = None
    """By default, on CUDA only."""
    cuda_graph: bool = True
    """Capture a compiled step's forward and backward passes as one CUDA graph."""
    valid_every: int = Field(1000, ge=1)
    patience: int | None = Field(None, ge=1)
    """Stop after this many validations in a row without a new best."""
    save_minutes: float = Field(5.0, ge=0)
    log_every: int = Field(50, ge=1)

    @field_validator("loss")
    @classmethod
    def _check_loss(cls, name: str) -> str:
        find_loss(name)
        return name

    @property
    def teaches_level(self) -> bool:
        return getattr(find_loss(self.loss), "teaches_level", self.loss == "snr")

    @model_validator(mode="after")
    def _check_budget(self) -> Self:
        if self.max_steps is None and self.max_minutes is None:
            raise ValueError("give a budget in max_steps or max_minutes")
        return self

    def compute_progress(self, steps: int, seconds: float) -> float:
        """The fraction of the budget that is spent; with two budgets, of the one that ends first."""
        by_steps = steps / self.max_steps if self.max_steps else 0.0
        by_time = seconds / 60 / self.max_minutes if self.max_minutes else 0.0
        return min(max(by_steps, by_time), 1.0)


class BaseConfig(Settings):
    data: DataConfig = DataConfig()
    train: TrainConfig

    @property
    def sample_rate(self) -> int:
        return speaker_embedding.SAMPLE_RATE

    @property
    def speaker_count(self) -> int:
        """Per mixture."""
        return 2

    @property
    def crop_length(self) -> int:
        """The samples in a training example."""
        return round(self.data.seconds * self.sample_rate)


class SeparationConfig(BaseConfig):
    model: ModelConfig
    distill: DistillConfig | None = None

    @property
    def sample_rate(self) -> int:
        return self.model.sample_rate

    @property
    def speaker_count(self) -> int:
        return self.model.speakers

    @model_validator(mode="after")
    def _check_model(self) -> Self:
        if self.model.causal and not self.train.teaches_level:
            raise ValueError("a causal model needs train.loss=snr: its level cannot be fitted afterwards")
        if self.train.task_balance != "alternate" and not self.model.task:
            raise ValueError("train.task_balance needs a model with two tasks: set model.task")
        early_exit = self.train.early_exit
        if early_exit and (early_exit.blocks >= self.model.blocks or self.model.attractor):
            raise ValueError("train.early_exit needs fewer blocks than model.blocks, and no attractor")
        return self


class EmbeddingConfig(BaseConfig):
    task: Literal["speaker_embedding"]
    model: speaker_embedding.SpeakerEmbeddingConfig = speaker_embedding.SpeakerEmbeddingConfig()


Config = SeparationConfig | EmbeddingConfig


def locate_config(name: Path) -> Path:
    """A file, or else one of the bundled configs."""
    bundled = {path.stem: path for path in sorted(CONFIG_DIRECTORY.glob("*.yaml"))}
    if str(name) in bundled and not name.is_file():
        return bundled[str(name)]
    if not name.exists():
        raise DptsepError(f"{name}: no such config; give a YAML file or one of: {', '.join(bundled)}")
    return name


def load_config(name: Path, overrides: Iterable[str] = (), init: str | None = None) -> Config:
    """A separation config without a `model` section has the network of `init`."""
    values = read_yaml(locate_config(name))
    if "task" in values:
        return parse_settings(EmbeddingConfig, apply_overrides(values, overrides), name)
    if init and "model" not in values:
        values["model"] = load_weighted(init).config.model_dump(mode="json")
    return parse_settings(SeparationConfig, apply_overrides(values, overrides), name)
