"""From windows of source estimates to their features: activity, speaker vectors and overlap."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import soxr

from dptsep.audio.blocks import fit_length
from dptsep.diarization.activity import compute_peak_power, detect_activity, detect_speech
from dptsep.diarization.features import WindowFeatures
from dptsep.diarization.frames import (
    TINY,
    compute_frame_power,
    compute_frame_products,
    compute_moving_max,
    compute_moving_mean,
    split_frames,
)
from dptsep.models.speaker_embedding import FRAME_LENGTH, INPUT_RMS
from dptsep.separate.models import PipelineModels
from dptsep.separate.windows import Window, WindowLayout

CONTEXT_FRAMES = 3  # embedded on each side of an active frame
PEAK_TO_MEAN_POWER = 3  # of active speech
MAX_UNCORRECTED_POWER_RATIO = 10  # Speech further below the window's peak is amplified to that level.
BATCH_FRAME_MULTIPLE = 16  # Few distinct lengths need few cached convolution kernels.


class WindowAnalyzer:
    """Takes the consecutive windows of one recording."""

    def __init__(self, models: PipelineModels, layout: WindowLayout) -> None:
        self.backend, self.embedding, self.config = (
            models.backend,
            models.embedding,
            models.diarization.activity,
        )
        self.frame_length = layout.frame_length
        self.previous: Window | None = None

    def process(
        self, windows: list[Window], estimate_sources: Callable[[np.ndarray], np.ndarray]
    ) -> Iterator[tuple[Window, WindowFeatures]]:
        """The source estimates of each window, and their features. The windows are computed in parallel."""

        def process_window(window: Window) -> tuple[Window, WindowFeatures]:
            estimates = Window(window.start_frame, estimate_sources(window.signals))
            return estimates, self._extract_features(estimates)

        for estimates, features in self.backend.map(process_window, windows):
            if self.previous is not None:
                features = replace(features, overlap_similarity=self._compare(estimates, self.previous))
            self.previous = estimates
            yield estimates, features

    def _extract_features(self, estimates: Window) -> WindowFeatures:
        products = compute_frame_products(estimates.signals, estimates.signals, self.frame_length)
        power = np.einsum("eef->ef", products)
        activity, peak_power = detect_activity(power, self.config), compute_peak_power(power, self.config)
        vectors, frame_probability = self._embed(estimates.signals, activity, peak_power)
        speech_probability = detect_speech(frame_probability, activity, self.config)
        speech = activity * speech_probability
        if speech.any():
            vectors /= np.average(np.linalg.norm(vectors, axis=-1), weights=speech) + 1e-20

        products = compute_moving_mean(products, 2 * self.config.smoothing_frames + 1)
        rms = np.sqrt(np.einsum("eef->ef", products))
        correlation = products / (rms[:, None] * rms + TINY) * (1 - np.eye(len(power)))[..., None]
        no_overlap = np.zeros((len(power), len(power), 0))
        return WindowFeatures(
            estimates.start_frame,
            vectors,
            activity,
            speech_probability,
            peak_power,
            correlation.max(1),
            no_overlap,
        )

    def _embed(
        self, estimates: np.ndarray, activity: np.ndarray, peak_power: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Vectors and speech probabilities. Only active frames are computed."""
        vectors = np.zeros((*activity.shape, self.embedding.config.embedding_size), np.float32)
        speech_probability = np.zeros(activity.shape, np.float32)
        is_selected = compute_moving_max(activity, 2 * CONTEXT_FRAMES + 1) > 0.25
        if not is_selected.any():
            return vectors, speech_probability

        if self.frame_length != FRAME_LENGTH:
            estimates = soxr.resample(estimates.T, self.frame_length, FRAME_LENGTH).T
        frames = split_frames(fit_length(estimates, activity.shape[1] * FRAME_LENGTH), FRAME_LENGTH)
        level = np.minimum(MAX_UNCORRECTED_POWER_RATIO * peak_power, peak_power[is_selected].max())
        gains = INPUT_RMS * np.sqrt(PEAK_TO_MEAN_POWER / (level + TINY))
        selected = (frames[is_selected] * gains[is_selected, None]).astype(np.float32)
        is_start = np.diff(is_selected, prepend=False)[is_selected]
        runs = [selected] if self.embedding.is_local else np.split(selected, np.flatnonzero(is_start)[1:])
        outputs = np.concatenate([self._embed_frames(run) for run in runs])
        vectors[is_selected], speech_probability[is_selected] = outputs[:, 1:], outputs[:, 0]
        return vectors, speech_probability

    def _embed_frames(self, frames: np.ndarray) -> np.ndarray:
        padding = -len(frames) % BATCH_FRAME_MULTIPLE if self.embedding.is_local else 0
        signal = np.pad(frames, ((0, padding), (0, 0))).reshape(1, -1)
        return self.backend.run(self.embedding.compute_outputs, signal)[0, : len(frames)]

    def _compare(self, estimates: Window, previous: Window) -> np.ndarray:
        """`WindowFeatures.overlap_similarity`"""
        earlier = previous.signals[:, (estimates.start_frame - previous.start_frame) * self.frame_length :]
        later = estimates.signals[:, : earlier.shape[1]]
        total_power = compute_frame_power(later, self.frame_length)[:, None] + compute_frame_power(
            earlier, self.frame_length
        )
        return 2 * compute_frame_products(later, earlier, self.frame_length) / (total_power + TINY)
