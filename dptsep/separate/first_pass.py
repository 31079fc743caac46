"""The first pass over a recording, which stores what diarization and the second pass need."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from dptsep.audio.buffer import SampleBuffer
from dptsep.diarization.enrollment import EnrolledSpeaker
from dptsep.diarization.features import WindowFeatures
from dptsep.diarization.offline import OfflineDiarizer
from dptsep.separate.analysis import WindowAnalyzer
from dptsep.separate.models import PipelineModels
from dptsep.separate.store import DiskList
from dptsep.separate.windows import (
    Window,
    WindowLayout,
    WindowSplitter,
)

Progress = Callable[[float, float | None], None]
"""Receives the seconds that are done, and the total if it is known."""
Blocks = Iterator[tuple[np.ndarray, bool]]
"""Consecutive blocks (rows, time), each with whether it is the final one."""


def ignore_progress(done_seconds: float, total_seconds: float | None) -> None:
    pass


class FirstPass:
    """The channels of the recording are the rows of `recording`. Closing `stores` frees the disk space."""

    def __init__(
        self,
        models: PipelineModels,
        recording: SampleBuffer,
        sample_rate: int,
        temporary_directory: Path | None = None,
        report_progress: Progress = ignore_progress,
    ) -> None:
        self.models, self.backend = models, models.backend
        self.recording, self.sample_rate = recording, sample_rate
        self.temporary_directory, self.report_progress = temporary_directory, report_progress
        self.layout = WindowLayout.for_recording(self.backend.config)
        self.block_length = self.backend.block_seconds * sample_rate
        self.stores = ExitStack()

    def read_blocks(self, channels: list[int]) -> Blocks:
        for index, block in enumerate(self.recording.iterate_blocks(self.block_length, channels)):
            self.report_progress(index * self.backend.block_seconds, self.recording.length / self.sample_rate)
            yield block

    def create_store[T](self) -> DiskList[T]:
        return self.stores.enter_context(DiskList(self.temporary_directory))

    def analyze(
        self,
        blocks: Blocks,
        shape: tuple[int, ...],
        estimate_sources: Callable[[np.ndarray], np.ndarray],
        estimate_count: int,
        estimate_store: DiskList[Window] | None = None,
        enrolled: Sequence[EnrolledSpeaker] = (),
    ) -> OfflineDiarizer:
        """`blocks` are `shape` + (time,), at the model's rate. `estimate_sources` gets each window."""
        splitter = WindowSplitter(replace(self.layout, max_pause_frames=0) if shape else self.layout, *shape)
        analyzer = WindowAnalyzer(self.models, self.layout)
        feature_store: DiskList[WindowFeatures] = self.create_store()
        for block, is_final in blocks:
            for estimates, features in analyzer.process(splitter.push(block, is_final), estimate_sources):
                feature_store.append(features)
                if estimate_store is not None:
                    estimate_store.append(estimates)
        if not feature_store:  # An input without samples is described as a frame of silence.
            silence = Window(0, np.zeros((estimate_count, 1), np.float32))
            feature_store.append(next(analyzer.process([silence], np.asarray))[1])
        thresholds = self.models.embedding.config.thresholds
        return OfflineDiarizer(
            feature_store, self.layout.frame_seconds, thresholds, self.models.diarization, enrolled
        )
