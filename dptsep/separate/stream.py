"""Separating audio block by block, in one pass."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dptsep.audio.samples import check_layout, check_values
from dptsep.diarization.segments import Segment
from dptsep.errors import DptsepError
from dptsep.separate.arrays import Audio, orient_block, unwrap
from dptsep.separate.models import PipelineModels
from dptsep.separate.one_pass import OnePassPipeline
from dptsep.separate.options import SeparationOptions


class Stream:
    """Made by `Separator.stream`. The result does not depend on the lengths of the blocks."""

    def __init__(
        self,
        models: PipelineModels,
        options: SeparationOptions,
        sample_rate: int,
        channels: int,
        channels_first: bool | None,
    ) -> None:
        check_layout(sample_rate, channels, "audio")
        options.check_model(models.backend.config)
        self.sample_rate, self.channels = int(sample_rate), channels
        self._channels_first = channels_first
        selections = options.select_channels(channels)
        create_pipeline = partial(OnePassPipeline, models, options, self.sample_rate)
        self._pipelines = [(create_pipeline(len(indices)), indices) for indices in selections.values()]
        self._block_length = models.backend.block_seconds * self.sample_rate
        self._wrap: Callable[[np.ndarray], Audio] = np.ascontiguousarray
        self._received_length, self._is_flushed = 0, False
        pipeline = self._pipelines[0][0]
        self.latency = pipeline.latency
        """The most that the tracks lag behind the input, in seconds."""
        self.names = [
            name for prefix in selections for name in options.get_labels(prefix, pipeline.track_count)
        ]
        """The label of each row of the tracks: `s1`, `s2`, ..."""

    def push(self, block: Audio) -> Any:
        """Take the next samples, and return (speakers, n): the tracks as far as they are final."""
        return self._process(block, is_final=False)

    def flush(self, block: Audio | None = None) -> Any:
        """End the stream, after `block` if there is one, and return the rest of the tracks."""
        return self._process(block, is_final=True)

    @property
    def segments(self) -> list[Segment]:
        """Who spoke when, so far. The last segment of each speaker may still grow."""
        row_count = len(self.names) // len(self._pipelines)
        return sorted(
            segment._replace(speaker=index * row_count + segment.speaker)
            for index, (pipeline, _) in enumerate(self._pipelines)
            for segment in pipeline.get_segments()
        )

    def _process(self, block: Audio | None, is_final: bool) -> Audio:
        if self._is_flushed:
            raise DptsepError("this stream has been flushed; start a new one")
        samples = np.zeros((self.channels, 0), np.float32)
        if block is not None:
            samples, self._wrap = unwrap(block)
            samples, self._channels_first = orient_block(samples, self.channels, self._channels_first)
        length = samples.shape[1]
        check_values(samples.T, self._received_length, self.sample_rate, "audio")
        self._received_length, self._is_flushed = self._received_length + length, is_final
        outputs = []
        for start in range(0, max(length, 1), self._block_length):
            stop = start + self._block_length
            rows = [
                pipeline.push(samples[indices, start:stop], is_final and stop >= length)
                for pipeline, indices in self._pipelines
            ]
            outputs.append(np.concatenate(rows))
        return self._wrap(np.concatenate(outputs, 1))
