"""A WeSpeaker or 3D-Speaker model in ONNX Runtime, behind the interface of our speaker embedding."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from dptsep.errors import DptsepError, needs_extra
from dptsep.models.speaker_embedding import (
    FRAME_LENGTH,
    SAMPLE_RATE,
    FrameEmbeddings,
    SimilarityThresholds,
    SpeakerEmbedding,
    SpeakerEmbeddingConfig,
)
from dptsep.pretrained.onnx_network import create_session, hash_to_tensor

MEL_COUNT = 80
CHUNK_FRAMES, CONTEXT_FRAMES = 25, 10  # that share a vector; that the model also gets on each side
MIN_INPUT_LENGTH = SAMPLE_RATE // 2  # A shorter chunk is repeated: pooling needs several frames.
WESPEAKER_INPUT_NAME = "feats"
THRESHOLDS = SimilarityThresholds(same_speaker=0.68, enrolled_speaker=0.72)  # chosen with CAM++


def compute_filterbank(signal: np.ndarray, is_wespeaker: bool) -> np.ndarray:
    """(time,) -> (frames, MEL_COUNT): Kaldi's log-mel features less their mean, as each toolkit sets them."""
    with needs_extra("onnx"):
        from kaldi_native_fbank import FbankOptions, OnlineFbank

    options = FbankOptions()
    options.mel_opts.num_bins, options.frame_opts.dither = MEL_COUNT, 0
    options.frame_opts.window_type = "hamming" if is_wespeaker else "povey"
    filterbank = OnlineFbank(options)
    filterbank.accept_waveform(SAMPLE_RATE, (signal * (2**15 if is_wespeaker else 1)).tolist())
    features = np.stack([filterbank.get_frame(index) for index in range(filterbank.num_frames_ready)])
    return features - features.mean(0)


class OnnxEmbedding(SpeakerEmbedding):
    """Such a model gives one vector for an utterance. `detector` weights the frames and detects speech."""

    is_local = False

    def __init__(self, path: Path, detector: SpeakerEmbedding) -> None:
        nn.Module.__init__(self)
        self.detector, self.session = detector, create_session(path)
        self.register_buffer("digest", hash_to_tensor(path))
        self.input_name = self.session.get_inputs()[0].name
        try:
            (embedding_size,) = self.embed_utterance(np.zeros(MIN_INPUT_LENGTH, np.float32)).shape
        except DptsepError:
            raise
        except Exception:  # ONNX Runtime's errors have no common base of their own.
            raise DptsepError(
                f"{path}: not a WeSpeaker or 3D-Speaker model, with (1, frames, {MEL_COUNT}) features"
            ) from None
        self.config = SpeakerEmbeddingConfig(embedding_size=embedding_size, thresholds=THRESHOLDS)

    def embed_utterance(self, signal: np.ndarray) -> np.ndarray:
        """(time,) -> a unit vector"""
        signal = np.resize(signal, max(len(signal), MIN_INPUT_LENGTH))
        features = compute_filterbank(signal, self.input_name == WESPEAKER_INPUT_NAME)
        vector = self.session.run(None, {self.input_name: features[None]})[-1][0]
        return vector / (np.linalg.norm(vector) + 1e-30)

    def forward(self, signal: Tensor) -> FrameEmbeddings:
        vectors, speech_logits = self.detector(signal)
        directions = np.stack([self._embed_chunks(row) for row in signal.numpy(force=True)])
        weights = vectors.norm(dim=-1, keepdim=True)
        return FrameEmbeddings(torch.from_numpy(directions).to(signal.device) * weights, speech_logits)

    def _embed_chunks(self, signal: np.ndarray) -> np.ndarray:
        """(time,) -> (frames, embedding_size)"""
        frames = np.arange(-(-len(signal) // FRAME_LENGTH))
        directions = np.zeros((len(frames), self.config.embedding_size), np.float32)
        for chunk in np.array_split(frames, max(round(len(frames) / CHUNK_FRAMES), 1)):
            start, end = max(chunk[0] - CONTEXT_FRAMES, 0), chunk[-1] + 1 + CONTEXT_FRAMES
            directions[chunk] = self.embed_utterance(signal[start * FRAME_LENGTH : end * FRAME_LENGTH])
        return directions
