"""What `--train`, `--valid` and `--unlabeled` name, and the batches that are made from it."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from dptsep.audio.finding import find_audio
from dptsep.data.corpora.custom import MIXTURE_KINDS, read_mixture_tree
from dptsep.data.directory import Clip, Utterance, is_data_directory, read_directory, read_scp
from dptsep.data.simulation.config import MixingConfig
from dptsep.data.simulation.resources import Augmentation, open_speech_store, open_store, prepare_resources
from dptsep.data.simulation.specs import SpecSampler
from dptsep.data.simulation.store import decode_channels, decode_entries
from dptsep.data.speakers import Entries, find_recordings, find_speakers, has_separate_channels, hash_listing
from dptsep.errors import DptsepError
from dptsep.training import batches
from dptsep.training.batches import BatchSource
from dptsep.training.config import Config, EmbeddingConfig

VALID_SECONDS = 4
EMBEDDING_SPEEDS = (0.88, 1.0, 1.13)  # Each makes a new class of every speaker.


@dataclass(frozen=True)
class DataContext:
    config: Config
    cache_directory: Path
    device: torch.device


class Corpus(ABC):
    listing_hash: str
    """Of names and sizes, as `runs.json` stores it."""
    paths: Sequence[Path]

    @abstractmethod
    def build_training_source(self, context: DataContext, augmentation: Augmentation) -> BatchSource: ...

    def build_validation_source(self, context: DataContext) -> BatchSource:
        raise DptsepError("--valid needs references")

    @staticmethod
    def _reject_mixing(config: Config, augmentation: Augmentation, kind: str) -> None:
        given = [f"--{name}" for name, directories in augmentation._asdict().items() if directories]
        given += [f"data.mixing.{key}" for key in config.data.mixing.model_dump(exclude_defaults=True)]
        if given:
            raise DptsepError(f"{given[0]} has no effect on {kind}; remove it, or set data.mixing={{}}")


class MixtureCorpus(Corpus):
    """Mixtures with their references: data directories, or trees of `mix`, `s1`, `s2`, ..."""

    def __init__(self, utterances: Sequence[Utterance]) -> None:
        self.utterances, self.paths, lines = utterances, [], []
        for utterance in utterances:
            clips = utterance.mixture, *utterance.sources
            self.paths += [clip.path for clip in clips if clip.path]
            sizes = [clip.path.stat().st_size if clip.path else clip.entry for clip in clips]
            lines.append(f"{utterance.id} {utterance.mixture.start} {utterance.mixture.end} {sizes}")
        self.listing_hash = hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]

    def build_training_source(self, context: DataContext, augmentation: Augmentation) -> BatchSource:
        config = context.config
        self._reject_mixing(config, augmentation, "ready mixtures")
        whole = batches.WholeUtterances(self.utterances, config.sample_rate)
        crops = batches.UtteranceCrops(whole, config.crop_length, config.train.seed, config.data.mask_padding)
        return batches.build_recorded_source(crops, config.data.batch_size, context.device)

    def build_validation_source(self, context: DataContext) -> BatchSource:
        whole = batches.WholeUtterances(self.utterances, context.config.sample_rate)
        source = batches.build_recorded_source(whole, 1, context.device)
        return replace(source, example_count=len(self.utterances))


class SpeakerCorpus(Corpus):
    """Speakers that are mixed on the fly: a subdirectory each, or a channel of a recording each."""

    def __init__(self, entries: Entries, by_channel: bool) -> None:
        self.entries, self.decode = entries, decode_channels if by_channel else decode_entries
        self.paths = [path for paths in entries.values() for path in paths]
        self.listing_hash = hash_listing(entries)

    def build_training_source(self, context: DataContext, augmentation: Augmentation) -> BatchSource:
        config = context.config
        speeds = EMBEDDING_SPEEDS if isinstance(config, EmbeddingConfig) else (1.0,)
        return self._build_source(
            context, config.data.mixing, augmentation, config.crop_length, config.train.seed, speeds
        )

    def build_validation_source(self, context: DataContext) -> BatchSource:
        """Clean mixtures, the same for every seed."""
        data, length = context.config.data, VALID_SECONDS * context.config.sample_rate
        clean = MixingConfig(speed=0, tilt_db=0, same_corpus=1, fewer=data.mixing.fewer)
        source = self._build_source(context, clean, Augmentation(), length, 0, (1.0,))
        return replace(source, example_count=data.valid_mixtures)

    def _build_source(
        self,
        context: DataContext,
        mixing: MixingConfig,
        augmentation: Augmentation,
        length: int,
        seed: int,
        base_speeds: Sequence[float],
    ) -> BatchSource:
        config, cache = context.config, context.cache_directory
        speech = open_store(self.entries, self.decode, config.sample_rate, cache)
        sampler = SpecSampler(
            mixing,
            *prepare_resources(mixing, speech, augmentation, config.sample_rate, cache),
            sample_rate=config.sample_rate,
            speaker_count=config.speaker_count,
            length=length,
            seed=seed,
            base_speeds=base_speeds,
        )
        return batches.build_simulated_source(sampler, config.data.batch_size, context.device)


class UnlabeledCorpus(Corpus):
    """Recordings without references: directories of them, or data directories."""

    def __init__(self, directories: Sequence[Path]) -> None:
        self.clips: list[Clip] = []
        for directory in directories:
            if is_data_directory(directory):
                self.clips += read_scp(directory / "wav.scp").values()
            else:
                self.clips += [
                    Clip(str(path.absolute())) for (path,) in find_recordings([directory]).values()
                ]
        self.paths = [clip.path for clip in self.clips if clip.path]
        if not self.paths:
            raise DptsepError(f"{directories[0]}: no recordings found")
        clip_names = (
            f"{index} {clip.start} {clip.end} {clip.channel}" for index, clip in enumerate(self.clips)
        )
        self.listing_hash = hash_listing({name: [path] for name, path in zip(clip_names, self.paths)})

    def build_training_source(self, context: DataContext, augmentation: Augmentation) -> BatchSource:
        self._reject_mixing(context.config, augmentation, "--unlabeled")
        return self.build_source(context, context.config.data.batch_size)

    def build_source(self, context: DataContext, batch_size: int) -> BatchSource:
        config = context.config
        store = open_speech_store(self.clips, config.sample_rate, context.cache_directory)
        crops = batches.UnlabeledCrops(store, config.crop_length, config.train.seed)
        return batches.build_recorded_source(crops, batch_size, context.device)


def _detect_layout(directory: Path) -> str:
    if not directory.is_dir():
        raise DptsepError(f"{directory}: no such directory")
    is_mixture_tree = (directory / "s1").is_dir() and any((directory / n).is_dir() for n in MIXTURE_KINDS)
    if is_data_directory(directory) or is_mixture_tree:
        return "ready mixtures"
    if has_separate_channels(find_audio(directory)):
        return "recordings with one speaker per channel"
    return "subdirectories of speakers"


def open_corpus(directories: Sequence[Path], config: Config, allow_commands: bool) -> Corpus:
    names, layouts = ", ".join(map(str, directories)), sorted(set(map(_detect_layout, directories)))
    if len(layouts) > 1:
        raise DptsepError(f"{names}: give {layouts[0]} or {layouts[1]}, not both")
    if layouts == ["recordings with one speaker per channel"]:
        return SpeakerCorpus(find_recordings(directories), by_channel=True)
    if layouts == ["subdirectories of speakers"]:
        speakers, needed = find_speakers(directories), max(config.speaker_count, 2)
        if len(speakers) < needed:
            raise DptsepError(
                f"{names}: needs a wav.scp, recordings with one speaker per channel, "
                f"or a subdirectory for each of {needed} speakers"
            )
        return SpeakerCorpus(speakers, by_channel=False)
    if isinstance(config, EmbeddingConfig):
        raise DptsepError(f"{names}: a speaker embedding needs speakers, not ready mixtures")
    utterances: list[Utterance] = []
    for directory in directories:
        is_list = is_data_directory(directory)
        found = read_directory(directory, allow_commands) if is_list else read_mixture_tree(directory)
        if (count := len(found[0].sources)) != config.speaker_count:
            raise DptsepError(
                f"{directory}: has {count} speakers, but model.speakers is {config.speaker_count}"
            )
        utterances += found
    return MixtureCorpus(utterances)
