"""A training run, from a config and directories to the best model in `EXP/model`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import torch
from filelock import FileLock
from lightning.fabric import Fabric
from torch import nn

from dptsep.data.simulation.resources import Augmentation, fingerprint_with_cache
from dptsep.data.simulation.specs import SpecSampler
from dptsep.data.speakers import find_recordings, hash_listing
from dptsep.errors import DptsepError
from dptsep.models.network import DPTNet
from dptsep.models.speaker_embedding import SpeakerEmbedding
from dptsep.pretrained.directory import fingerprint_weights
from dptsep.pretrained.embedding import load_embedding
from dptsep.pretrained.loading import load_weighted
from dptsep.training.batches import Batch, BatchSource
from dptsep.training.checkpoint import Checkpoint, TrainingState
from dptsep.training.config import Config, EmbeddingConfig, SeparationConfig
from dptsep.training.corpus import Corpus, DataContext, UnlabeledCorpus, open_corpus
from dptsep.training.distributed import launch
from dptsep.training.experiment import Experiment
from dptsep.training.history import Inputs
from dptsep.training.initialization import copy_weights
from dptsep.training.tasks.base import Task
from dptsep.training.tasks.separation import SeparationTask
from dptsep.training.tasks.speaker_embedding import ClassificationTask, ContrastiveTask, EmbeddingTask
from dptsep.training.tasks.unlabeled import MixitTask, RemixTask
from dptsep.training.trainer import Trainer
from dptsep.utils.devices import select_device

MAX_DEFAULT_WORKERS = 4


class DataPaths(NamedTuple):
    train: Sequence[Path]
    valid: Sequence[Path]
    unlabeled: Sequence[Path] = ()
    augmentation: Augmentation = Augmentation()
    allow_commands: bool = False


class Run:
    def __init__(self, config: Config, paths: DataPaths, directory: Path, init: str | None) -> None:
        if bool(paths.train) == bool(paths.unlabeled):
            raise DptsepError("give either --train or --unlabeled; to learn from both, see distill.mixtures")
        if paths.unlabeled and isinstance(config, SeparationConfig) and not init:
            raise DptsepError("--unlabeled adapts a trained model: name it with --init")
        self.config, self.paths, self.init = config, paths, init
        self.training: Corpus = (
            open_corpus(paths.train, config, paths.allow_commands)
            if paths.train
            else UnlabeledCorpus(paths.unlabeled)
        )
        self.validation = open_corpus(paths.valid, config, paths.allow_commands)
        load = load_embedding if isinstance(config, EmbeddingConfig) else load_weighted
        self.initial_model = load(init) if init else None
        self.experiment = Experiment(directory, config)

    def train(self, device: str = "auto", devices: int = 1, nodes: int = 1) -> str | None:
        """Train until the budget is spent, resuming if possible. Returns a summary, on rank 0 only."""
        experiment, fabric = self.experiment, launch(select_device(device), devices, nodes)
        with experiment.lock() if fabric.is_global_zero else nullcontext():
            checkpoint, inputs = experiment.open(), self._describe_inputs()
            state = checkpoint.state if checkpoint else TrainingState()
            if checkpoint:
                experiment.check_continuation(inputs, state)
            if not experiment.is_finished(state):
                trainer, batches = self.build_trainer(fabric, state, checkpoint)
                fabric.barrier()  # Every rank has read the experiment before rank 0 writes to it.
                if fabric.is_global_zero:
                    experiment.record_run(inputs, state.step)
                trainer.fit(batches)
        task_class = EmbeddingTask if isinstance(self.config, EmbeddingConfig) else SeparationTask
        if state.best_score is None:
            raise DptsepError(f"{experiment.directory}: the budget ended before any validation; raise it")
        score = task_class.metric_format.format(state.best_score)
        summary = (
            f"{experiment.directory / 'model'}: validation {score} at step {state.best_step} of {state.step}"
        )
        return summary if fabric.is_global_zero else None

    def build_trainer(
        self, fabric: Fabric, state: TrainingState, checkpoint: Checkpoint | None = None
    ) -> tuple[Trainer, Iterator[Batch]]:
        """The trainer, and this rank's batches from its next step on."""
        config, experiment = self.config, self.experiment
        context = DataContext(config, experiment.cache_directory, fabric.device)
        context.cache_directory.mkdir(parents=True, exist_ok=True)
        distill = config.distill if isinstance(config, SeparationConfig) else None
        with FileLock(
            context.cache_directory / ".dptsep-cache.lock"
        ):  # One rank decodes, and the others reuse that.
            sources = [self.training.build_training_source(context, self.paths.augmentation)]
            validation = self.validation.build_validation_source(context)
            if distill and distill.mixtures:
                sources.append(UnlabeledCorpus([distill.mixtures]).build_source(context, distill.batch_size))

        torch.manual_seed(config.train.seed)
        task = self._build_task(sources[0], state, fabric.device)
        trainer = Trainer(task, experiment, validation, fabric, state)
        if checkpoint:
            trainer.updater.load_state_dict(checkpoint.tensors)
        if checkpoint and checkpoint.format_version == 1 and state.best_score is not None:
            # That release sampled other validation mixtures, so its score is not comparable.
            best = nn.ModuleDict({"model": load_weighted(experiment.directory / "model")}).to(fabric.device)
            state.best_score = trainer.compute_metrics(best)["valid_si_snri"]

        workers = config.data.workers
        if workers is None:
            workers = (
                min((os.cpu_count() or 1) - 1, MAX_DEFAULT_WORKERS) if fabric.device.type == "cuda" else 0
            )
        first = state.step * config.train.accumulate * fabric.world_size + fabric.global_rank
        batches, *unlabeled = (source.iterate(first, fabric.world_size, workers) for source in sources)
        if unlabeled:
            batches = (batch._replace(unlabeled=more.mixtures) for batch, more in zip(batches, unlabeled[0]))
        return trainer, batches

    def _build_task(self, source: BatchSource, state: TrainingState, device: torch.device) -> Task:
        config, initial = self.config, self.initial_model
        model = (
            SpeakerEmbedding(config.model) if isinstance(config, EmbeddingConfig) else DPTNet(config.model)
        )
        if initial is not None and not state.step:
            state.pretrained = copy_weights(model, initial, str(self.init))
        if isinstance(model, SpeakerEmbedding):
            sampler = source.load_example
            if not isinstance(sampler, SpecSampler):
                return ContrastiveTask(model)
            return ClassificationTask(model, len(sampler.stores["speech"]) * len(sampler.base_speeds))
        assert isinstance(config, SeparationConfig)
        if isinstance(initial, DPTNet):  # Until the first step, the outputs have the initial model's level.
            model.config = model.config.model_copy(update={"calibrated": initial.config.calibrated})
        if self.paths.unlabeled and self.init:
            task_class = RemixTask if config.train.unlabeled == "remix" else MixitTask
            return task_class(config, model, self.init, device)
        return SeparationTask(config, model, state.pretrained, device)

    def _describe_inputs(self) -> Inputs:
        paths, cache = self.paths, self.experiment.cache_directory
        directories = {"train": paths.train, "unlabeled": paths.unlabeled, "valid": paths.valid}
        directories |= paths.augmentation._asdict()
        backgrounds = [path for (path,) in find_recordings([*chain(*paths.augmentation)]).values()]
        data = {
            "train": self.training.listing_hash,
            "valid": self.validation.listing_hash,
            "noise": hash_listing(find_recordings(paths.augmentation.noise)),
            "train_content": fingerprint_with_cache(self.training.paths, cache),
            "valid_content": fingerprint_with_cache(self.validation.paths, cache),
            "augmentation_content": fingerprint_with_cache(backgrounds, cache),
        }
        names = {key: [path.absolute().name for path in value] for key, value in directories.items() if value}
        init_fingerprint = None if self.initial_model is None else fingerprint_weights(self.initial_model)
        return Inputs(self.init, init_fingerprint, data, names)
