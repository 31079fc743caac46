"""An exported model in ONNX Runtime, behind the interface of our network."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from dptsep.errors import DptsepError, needs_extra
from dptsep.models.config import ModelConfig
from dptsep.models.layers import Context
from dptsep.models.network import DPTNet, Estimate
from dptsep.models.state import State
from dptsep.pretrained.directory import parse_config
from dptsep.utils.fingerprints import hash_file
from dptsep.utils.settings import parse_settings

METADATA_KEY = "dptsep"


def create_session(path: Path) -> Any:
    with needs_extra("onnx"):
        import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # The backend gives each core a window.
    options.log_severity_level = 4
    model = path.read_bytes()
    try:
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    except Exception:  # ONNX Runtime's errors have no common base of their own.
        raise DptsepError(f"{path}: not an ONNX model that ONNX Runtime can load") from None


def hash_to_tensor(path: Path) -> Tensor:
    """A state dict tells one model from another, and a session's weights are not in it."""
    return torch.tensor(list(bytes.fromhex(hash_file(path))))


class OnnxNetwork(DPTNet):
    """It runs on the CPU, and has no gradients."""

    def __init__(self, path: Path) -> None:
        nn.Module.__init__(self)
        self.session = create_session(path)
        if not (text := self.session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)):
            raise DptsepError(f"{path}: not a model that `dptsep export` wrote")
        self.register_buffer("digest", hash_to_tensor(path))
        self.config = config = parse_settings(ModelConfig, parse_config(text, path), path)
        with torch.random.fork_rng(devices=[]):  # Only its hop and delay are needed, so it is no submodule.
            self.__dict__["coder"] = config.encoder.build(config.width, config.speakers, config.causal)

    def _run(self, mixture: Tensor, context: Context) -> Estimate:
        """The graph of a causal model is one step, for one row."""
        return Estimate(torch.cat([self._step(row, context.state) for row in mixture]), None)

    def estimate(self, mixture: Tensor, context: Context) -> Estimate:
        if self.config.causal:
            return super().estimate(mixture, context)
        (tracks,) = self.session.run(None, {"mixture": mixture.numpy(force=True)})
        return Estimate(torch.from_numpy(tracks), None)

    def _step(self, mixture: Tensor, state: State | None) -> Tensor:
        state = {} if state is None else state
        if not state:
            state.update({item.name: torch.zeros(item.shape) for item in self.session.get_inputs()[1:]})
        past = {str(name): tensor.numpy() for name, tensor in state.items()}
        hops = mixture.numpy(force=True).reshape(1, -1, self.coder.hop)
        tracks, *following = map(torch.from_numpy, self.session.run(None, {"hops": hops, **past}))
        state.update(zip(past, following))
        return tracks
