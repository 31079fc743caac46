"""The pipeline of a stream: the stages of the two-pass pipeline, with speakers clustered online."""

from functools import partial

import numpy as np

from dptsep.audio.blocks import Queue
from dptsep.backends import Backend
from dptsep.diarization.online import OnlineDiarizer
from dptsep.diarization.segments import PowerSegmenter, Segment
from dptsep.separate.analysis import WindowAnalyzer
from dptsep.separate.causal import CausalSeparator
from dptsep.separate.conversion import InputConverter, OutputConverter
from dptsep.separate.models import PipelineModels
from dptsep.separate.options import SeparationOptions
from dptsep.separate.windows import (
    WindowJoiner,
    WindowLayout,
    WindowSplitter,
    route_estimates,
    separate_window,
)


class WindowedTracker:
    """Tracks from a model that needs whole windows."""

    def __init__(self, models: PipelineModels, track_count: int) -> None:
        backend, thresholds = models.backend, models.embedding.config.thresholds
        self.layout = layout = WindowLayout.for_model(backend.config)
        self.track_count, self.estimate_sources = track_count, partial(separate_window, backend)
        self.latency = layout.window_frames * layout.frame_seconds
        self.splitter, self.joiner = WindowSplitter(layout), WindowJoiner(layout, track_count)
        self.analyzer = WindowAnalyzer(models, layout)
        self.diarizer = OnlineDiarizer(track_count, layout.frame_seconds, thresholds, models.diarization)

    def push(self, mixture: np.ndarray, is_final: bool) -> np.ndarray:
        """(time,) -> (tracks, n)"""
        blocks = [np.zeros((self.track_count, 0), np.float32)]
        for estimates, features in self.analyzer.process(
            self.splitter.push(mixture, is_final), self.estimate_sources
        ):
            assignment = self.diarizer.assign(features)
            tracks = route_estimates(estimates, assignment, self.track_count, self.layout.frame_length)
            blocks.append(self.joiner.push(tracks))
        if is_final:
            blocks.append(self.joiner.flush())
        return np.concatenate(blocks, 1)

    def get_segments(self) -> list[Segment]:
        return self.diarizer.segment_builder.get_segments()


class CausalTracker:
    """Tracks from a causal model, whose own state keeps each speaker on one output."""

    def __init__(self, backend: Backend) -> None:
        self.separator = CausalSeparator(backend)
        self.latency = self.separator.latency
        self.segmenter = PowerSegmenter(backend.config.speakers, backend.config.sample_rate)
        self.mixture = Queue()

    def push(self, mixture: np.ndarray, is_final: bool) -> np.ndarray:
        """(time,) -> (tracks, n)"""
        self.mixture.put(mixture)
        tracks = self.separator.push(mixture, is_final)
        self.segmenter.push(tracks, self.mixture.take(tracks.shape[1]))
        return tracks

    def get_segments(self) -> list[Segment]:
        return self.segmenter.get_segments()


class OnePassPipeline:
    def __init__(
        self, models: PipelineModels, options: SeparationOptions, sample_rate: int, channel_count: int
    ) -> None:
        backend, model = models.backend, models.backend.config
        self.track_count = options.speakers or model.speakers
        self.input_converter = InputConverter(model, sample_rate, channel_count)
        self.tracker = CausalTracker(backend) if model.causal else WindowedTracker(models, self.track_count)
        self.output_converter = OutputConverter(
            backend.model, sample_rate, self.track_count, options.residual
        )
        self.latency = self.input_converter.latency + self.tracker.latency + self.output_converter.latency

    def push(self, block: np.ndarray, is_final: bool) -> np.ndarray:
        """(channels, time) -> (rows, n): the tracks, then the residual if it was requested."""
        mixture = self.input_converter.push(block, is_final)
        self.output_converter.add_mixture(mixture)
        return self.output_converter.push(self.tracker.push(mixture.resampled, is_final), is_final)

    def get_segments(self) -> list[Segment]:
        return self.tracker.get_segments()
