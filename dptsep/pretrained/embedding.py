"""Loading a speaker embedding model."""

from pathlib import Path

import torch

from dptsep.errors import DptsepError
from dptsep.models.speaker_embedding import SpeakerEmbedding, SpeakerEmbeddingConfig
from dptsep.pretrained.directory import WEIGHTS, load_weights, read_model_directory
from dptsep.pretrained.loading import locate
from dptsep.pretrained.onnx_embedding import OnnxEmbedding
from dptsep.utils.files import StrPath
from dptsep.utils.settings import parse_settings

BUNDLED_EMBEDDING = Path(__file__).parent / "speaker_embedding"


def load_embedding(name: StrPath | None = None) -> SpeakerEmbedding:
    """The bundled model, a model directory, an ONNX model, or a Hub repository that holds either."""
    directory = BUNDLED_EMBEDDING if name is None else locate(name, ["*.onnx"])
    onnx_paths = [directory] if directory.suffix == ".onnx" else sorted(directory.glob("*.onnx"))
    if onnx_paths and not (directory / WEIGHTS).exists():
        if len(onnx_paths) > 1:
            raise DptsepError(
                f"{name}: has {len(onnx_paths)} ONNX models; give the path of one in {directory}"
            )
        return OnnxEmbedding(onnx_paths[0], load_embedding()).eval()
    values, weights = read_model_directory(directory)
    config = parse_settings(SpeakerEmbeddingConfig, values, f"{name}: not a speaker embedding model")
    with torch.random.fork_rng(devices=[]):  # Loading leaves the caller's random numbers alone.
        model = SpeakerEmbedding(config)
    load_weights(model, weights, directory)
    return model.eval()
