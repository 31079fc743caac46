"""The class that programs import."""

import os
import warnings
from pathlib import Path
from typing import Any, Self, cast

import torch

from dptsep.audio.buffer import SampleBuffer
from dptsep.audio.reader import Source
from dptsep.audio.samples import check_layout, check_values
from dptsep.backends import create_backend
from dptsep.errors import DptsepError
from dptsep.models.config import Task
from dptsep.models.network import DPTNet
from dptsep.models.speaker_embedding import SpeakerEmbedding
from dptsep.pretrained.embedding import load_embedding
from dptsep.pretrained.loading import DEFAULT, load_model
from dptsep.separate.arrays import Audio, count_channels, orient_block, unwrap
from dptsep.separate.enrollment import Enrollment, enroll_speakers, list_samples
from dptsep.separate.first_pass import FirstPass
from dptsep.separate.inputs import Input, get_input_ids
from dptsep.separate.job import FileOptions, FileSeparator, separate_decoded
from dptsep.separate.models import PipelineModels
from dptsep.separate.options import Channel, SeparationOptions
from dptsep.separate.result import SeparationResult
from dptsep.separate.stream import Stream
from dptsep.separate.two_pass import TwoPassPipeline
from dptsep.utils.devices import Precision
from dptsep.utils.files import StrPath


class Separator:
    """One loaded model. It keeps no state between calls, so streams and threads can share it."""

    def __init__(
        self,
        model: DPTNet,
        device: str | torch.device = "auto",
        precision: Precision = "auto",
        embedding: SpeakerEmbedding | None = None,
    ) -> None:
        self.backend = create_backend(model, device, precision)
        self.models = PipelineModels(
            self.backend, (embedding or load_embedding()).to(self.backend.device).eval()
        )

    @classmethod
    def from_pretrained(
        cls,
        model: StrPath = DEFAULT,
        device: str | torch.device = "auto",
        precision: Precision = "auto",
        task: Task | None = None,
        embedding_model: StrPath | None = None,
    ) -> Self:
        """Load a bundled model, a model directory, a Hub id, or an Asteroid or ESPnet DPTNet checkpoint.

        `embedding_model` replaces the bundled speaker embedding: a model directory, a WeSpeaker or
        3D-Speaker ONNX model, or a Hub id.
        """
        return cls(load_model(model, task), device, precision, load_embedding(embedding_model))

    @property
    def model(self) -> DPTNet:
        """A plain, differentiable module: (batch, time) -> (batch, speakers, time), at `sample_rate`."""
        return self.backend.model

    @property
    def sample_rate(self) -> int:
        """The model's own rate. Audio at any other is resampled, there and back."""
        return self.backend.config.sample_rate

    def __call__(self, audio: Audio, sample_rate: int, **options: Any) -> Any:
        """The tracks of `separate`, which has the options: an array for an array, a tensor for a tensor."""
        samples, wrap = unwrap(audio)
        result = self.separate(samples, sample_rate, **options)
        with result.buffer:
            return wrap(result.tracks)

    def separate(
        self,
        audio: Audio | Source,
        sample_rate: int | None = None,
        *,
        channels_first: bool | None = None,
        channel: Channel = "auto",
        speakers: int | None = None,
        residual: bool = False,
        salvage: bool = False,
        enroll: Enrollment | None = None,
    ) -> SeparationResult:
        """Separate one whole recording: samples at `sample_rate`, a path, or a binary file object.

        Samples are (time,), (channels, time) or (time, channels): the shorter axis is the channels, unless
        `channels_first` says otherwise. Without `speakers`, the speakers are counted. `enroll` names them:
        it maps names to audio files of one speaker each, or is a directory of such files.
        """
        options = SeparationOptions(
            channel, speakers, residual, enroll_speakers(self.models, list_samples(enroll))
        )
        if isinstance(audio, str | os.PathLike) or hasattr(audio, "read"):
            if sample_rate is not None:
                raise DptsepError("sample_rate is only for samples; a file states its own")
            decoded = Input.from_source(cast(Source, audio)).decode(salvage)
            with decoded.samples:
                return separate_decoded(self.models, decoded, options)

        if sample_rate is None:
            raise DptsepError("sample_rate is required when audio is an array or a tensor")
        samples, _ = unwrap(audio)
        channel_count = count_channels(samples, channels_first)
        check_layout(sample_rate, channel_count, "audio")
        samples, _ = orient_block(samples, channel_count, channels_first is not False)
        check_values(samples.T, 0, sample_rate, "audio")
        with SampleBuffer(channel_count) as buffer:
            buffer.append(samples)
            return TwoPassPipeline(FirstPass(self.models, buffer, int(sample_rate)), options).run()

    def stream(
        self, sample_rate: int, channels: int = 1, *, channels_first: bool | None = None, **options: Any
    ) -> Stream:
        """Separate audio as it arrives, in one pass. `options` are `channel`, `speakers` and `residual`."""
        return Stream(self.models, SeparationOptions(**options), sample_rate, channels, channels_first)

    def separate_file(
        self,
        source: Source,
        folder: StrPath = "separated",
        *,
        channel: Channel = "auto",
        speakers: int | None = None,
        residual: bool = False,
        enroll: Enrollment | None = None,
        **file_options: Any,
    ) -> list[Path]:
        """Write `folder/<stem>_s1.wav`, ... from a path or a binary file object, and return the paths.

        `file_options` are those of `dptsep separate`: `rttm`, `labels`, `only`, `format`, `subtype`,
        `salvage`, `overwrite` and `skip_existing`. The command's warnings are issued as Python warnings.
        """
        options = SeparationOptions(
            channel, speakers, residual, enroll_speakers(self.models, list_samples(enroll))
        )
        item = Input.from_source(source)
        separator = FileSeparator(
            self.models, Path(folder), options, FileOptions(**file_options), get_input_ids([item])
        )
        result = separator.separate(item)
        for warning in result.warnings:
            warnings.warn(warning, stacklevel=2)
        return result.paths
