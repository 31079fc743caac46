"""Overlapping windows: cutting a signal into them, separating one, and joining them again."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from dptsep.audio.blocks import Queue
from dptsep.backends import Backend
from dptsep.diarization.assignment import get_speaker_masks
from dptsep.diarization.frames import get_frame_length, split_frames
from dptsep.models.config import ModelConfig
from dptsep.separate.silence import find_sound_frames

INPUT_RMS = 0.05  # at which dptsep's own networks get their input


@dataclass(frozen=True)
class WindowLayout:
    sample_rate: int
    window_frames: int = 150
    overlap_frames: int = 25
    max_pause_frames: int = 0
    """A window of a mixture grows by up to this many frames of pauses, which bypass the network."""

    @classmethod
    def for_model(cls, config: ModelConfig) -> Self:
        """A third-party model gets windows of 10 s, which hold most test utterances whole."""
        return cls(config.sample_rate, 250) if config.raw_input else cls(config.sample_rate)

    @classmethod
    def for_recording(cls, config: ModelConfig) -> Self:
        """With no bound on latency, pauses are skipped. A third-party model gets them, as in its toolkit."""
        if config.raw_input:
            return cls.for_model(config)
        return cls(config.sample_rate, overlap_frames=15, max_pause_frames=225)

    @property
    def max_window_frames(self) -> int:
        return self.window_frames + self.max_pause_frames

    @property
    def frame_length(self) -> int:
        return get_frame_length(self.sample_rate)

    @property
    def frame_seconds(self) -> float:
        return self.frame_length / self.sample_rate


class Window(NamedTuple):
    start_frame: int
    signals: np.ndarray
    """(..., time): a mixture, source estimates or tracks."""


class WindowSplitter:
    """Cuts a signal of `shape` + (time,) into windows. The last one starts early, to keep its length."""

    def __init__(self, layout: WindowLayout, *shape: int) -> None:
        self.layout = layout
        self.queue = Queue(*shape)
        self.queue_start_frame = self.next_start_frame = self.covered_length = 0

    def push(self, block: np.ndarray, is_final: bool) -> list[Window]:
        layout, frame_length = self.layout, self.layout.frame_length
        self.queue.put(block)
        length, windows = self.queue_start_frame * frame_length + self.queue.length, []
        while (self.next_start_frame + layout.max_window_frames) * frame_length <= length or (
            is_final and self.covered_length < length
        ):
            last_start_frame = max(-(-length // frame_length) - layout.window_frames, 0)
            windows.append(self._cut(min(self.next_start_frame, last_start_frame)))
        return windows

    def _cut(self, start_frame: int) -> Window:
        layout, frame_length = self.layout, self.layout.frame_length
        self.queue.take((start_frame - self.queue_start_frame) * frame_length)
        signals = self.queue.peek()[..., : layout.max_window_frames * frame_length]
        if layout.max_pause_frames:
            sound_frames = find_sound_frames(signals, frame_length)
            if len(sound_frames) > layout.window_frames:
                signals = signals[: sound_frames[layout.window_frames] * frame_length]
        self.queue_start_frame = start_frame
        self.covered_length = start_frame * frame_length + signals.shape[-1]
        self.next_start_frame = self.covered_length // frame_length - layout.overlap_frames
        return Window(start_frame, signals)


def fit_gains(estimates: np.ndarray, mixture: np.ndarray) -> np.ndarray:
    """Scale each estimate so that their sum is as close to the mixture as it can be, and as loud."""
    units = estimates / (np.linalg.norm(estimates.astype(np.float64), axis=1, keepdims=True) + 1e-30)
    # The ridge keeps two nearly equal estimates from getting huge gains of opposite sign.
    fitted = np.linalg.solve(units @ units.T + 0.01 * np.eye(len(units)), units @ mixture)[:, None] * units
    if len(estimates) > 1:  # A model with one output removes noise, whose power must stay out.
        fitted *= np.linalg.norm(mixture.astype(np.float64)) / (np.linalg.norm(fitted.sum(0)) + 1e-30)
    return fitted.astype(np.float32)


def separate_window(backend: Backend, mixture: np.ndarray) -> np.ndarray:
    """(time,) -> (estimates, time), at the mixture's level."""
    config = backend.config
    rms = np.sqrt(np.mean(np.square(mixture, dtype=np.float64)))
    if rms < 1e-20:
        return np.zeros((config.speakers, len(mixture)), np.float32)
    gain = np.float32(1 if config.raw_input else INPUT_RMS / rms)
    estimates = backend.separate_batch(mixture[None] * gain)[0]
    return estimates / gain if config.calibrated else fit_gains(estimates, mixture)


def route_estimates(estimates: Window, assignment: np.ndarray, track_count: int, frame_length: int) -> Window:
    """Add each frame of each estimate to its track. A change of track is a cross-fade over one frame."""
    masks = get_speaker_masks(assignment, track_count)
    frames = split_frames(estimates.signals, frame_length)
    tracks = np.einsum("sef,efn->sfn", masks, frames)
    changes = np.diff(masks)
    fade_in = np.arange(frame_length, dtype=np.float32) / frame_length
    for frame in np.flatnonzero(changes.any((0, 1))):
        tracks[:, frame] += changes[:, :, frame] @ frames[:, frame] * fade_in
    return Window(estimates.start_frame, tracks.reshape(track_count, -1)[:, : estimates.signals.shape[1]])


class WindowJoiner:
    """Overlap-add: the end of each window's tracks is cross-faded into the next window's."""

    def __init__(self, layout: WindowLayout, track_count: int) -> None:
        self.frame_length = layout.frame_length
        self.overlap_length = layout.overlap_frames * layout.frame_length
        self.fade_in = np.sin(np.linspace(0, np.pi / 2, self.overlap_length, dtype=np.float32)) ** 2
        self.tail = np.zeros((track_count, 0), np.float32)
        self.emitted_length = 0

    def push(self, window: Window) -> np.ndarray:
        """(tracks, n): the samples that no later window changes."""
        tracks = window.signals[:, self.emitted_length - window.start_frame * self.frame_length :]
        if self.tail.size:
            faded = self.tail + self.fade_in * (tracks[:, : self.overlap_length] - self.tail)
            tracks = np.concatenate([faded, tracks[:, self.overlap_length :]], 1)
        final, self.tail = tracks[:, : -self.overlap_length], tracks[:, -self.overlap_length :]
        self.emitted_length += final.shape[1]
        return final

    def flush(self) -> np.ndarray:
        return self.tail
