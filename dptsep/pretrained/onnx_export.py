"""Writing a network as ONNX, for any length. A causal one becomes one step with explicit state."""

import copy
import json
import logging
import warnings
from collections.abc import Hashable
from pathlib import Path

import onnx
import torch
from google.protobuf.message import DecodeError
from torch import Tensor, nn

from dptsep.models.kernels import Past
from dptsep.models.network import DPTNet
from dptsep.models.norms import GlobalNorm
from dptsep.models.state import State
from dptsep.pretrained.directory import describe_config
from dptsep.pretrained.onnx_network import METADATA_KEY


class _Lstm(nn.Module):
    """Emits ONNX's own LSTM. Left to itself, the exporter traces a loop over time, which takes minutes."""

    def __init__(self, lstm: nn.LSTM) -> None:
        super().__init__()
        self.size, self.ways = lstm.hidden_size, ("", "_reverse")[: 1 + lstm.bidirectional]

        def stacked(name: str) -> Tensor:
            gates = torch.stack([getattr(lstm, f"{name}_l0{way}") for way in self.ways]).unflatten(1, (4, -1))
            return gates[:, [0, 3, 1, 2]].flatten(1, 2)  # ONNX has the output gate second, not last.

        self.inputs, self.recurrent = nn.Parameter(stacked("weight_ih")), nn.Parameter(stacked("weight_hh"))
        self.bias = nn.Parameter(torch.cat([stacked("bias_ih"), stacked("bias_hh")], 1))

    def forward(self, x: Tensor, past: Past | None = None) -> tuple[Tensor, Past]:
        batch, length, ways = *x.shape[:2], len(self.ways)
        outputs, hidden, cell = torch.onnx.ops.symbolic_multi_out(
            "LSTM",
            (x.transpose(0, 1), self.inputs, self.recurrent, self.bias, *((None, *past) if past else ())),
            {"hidden_size": self.size, "direction": "bidirectional" if ways == 2 else "forward"},
            dtypes=[x.dtype] * 3,
            shapes=[(length, ways, batch, self.size), (ways, batch, self.size), (ways, batch, self.size)],
        )
        return outputs.permute(2, 0, 1, 3).flatten(2), (hidden, cell)


class _GlobalNorm(nn.Module):
    """Takes its means one axis at a time. ONNX Runtime's single running sum loses digits on long input."""

    def __init__(self, norm: GlobalNorm) -> None:
        super().__init__()
        self.norm = norm

    def forward(self, x: Tensor) -> Tensor:
        def mean(values: Tensor) -> Tensor:
            return values.mean(2, keepdim=True).double().mean(1, keepdim=True).float()

        x = x - mean(x)
        return x * (mean(x * x) + self.norm.eps).rsqrt() * self.norm.weight + self.norm.bias


class _Step(nn.Module):
    def __init__(self, model: DPTNet, keys: list[Hashable]) -> None:
        super().__init__()
        self.model, self.keys = model, keys

    def forward(self, hops: Tensor, past: list[Tensor]) -> tuple[Tensor, ...]:
        state = dict(zip(self.keys, past))
        return self.model.step(hops.flatten(1), state), *state.values()


def _exportable(model: DPTNet) -> DPTNet:
    model = copy.deepcopy(model).cpu()
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.LSTM | GlobalNorm):
                setattr(parent, name, _Lstm(child) if isinstance(child, nn.LSTM) else _GlobalNorm(child))
    return model.eval().requires_grad_(False)


def _trace(model: DPTNet) -> onnx.ModelProto:
    free, model = torch.export.Dim.DYNAMIC, _exportable(model)
    if model.config.causal:
        state: State = {}
        hops = torch.zeros(1, 7, model.coder.hop)
        model.step(hops.flatten(1), state)
        program = torch.onnx.export(
            _Step(model, list(state)).eval(),
            (hops, [torch.zeros(tensor.shape) for tensor in state.values()]),
            dynamic_shapes=({1: free}, [None] * len(state)),
            input_names=["hops", *(f"state_{index}" for index in range(len(state)))],
            output_names=["tracks", *(f"next_state_{index}" for index in range(len(state)))],
            verbose=False,
        )
    else:
        program = torch.onnx.export(
            model,
            (torch.zeros(2, model.config.sample_rate + 1),),
            dynamic_shapes=({0: free, 1: free},),
            input_names=["mixture"],
            output_names=["tracks"],
            verbose=False,
        )
    assert program is not None
    return program.model_proto


def is_exported_model(path: Path) -> bool:
    """Whether `export_onnx` wrote this file."""
    try:
        proto = onnx.load_from_string(path.read_bytes())
    except DecodeError:
        return False
    return any(entry.key == METADATA_KEY for entry in proto.metadata_props)


def export_onnx(model: DPTNet, path: Path, int8: bool = False) -> None:
    """With `int8`, the blocks' matrices are quantised; the encoder and the head stay in fp32."""
    logging.disable(logging.WARNING)  # Both libraries talk about operators that we do not use.
    try:
        with warnings.catch_warnings(action="ignore"):
            proto = _trace(model)
            in_blocks = [
                node.name
                for node in proto.graph.node
                if any("blocks." in note.value for note in node.metadata_props)
            ]
            for node in proto.graph.node:
                del node.metadata_props[:]  # Stack traces, with the paths of this machine.
            onnx.helper.set_model_props(proto, {METADATA_KEY: json.dumps(describe_config(model.config))})
            if int8:
                from onnxruntime.quantization import quantize_dynamic

                del proto.graph.value_info[:]
                quantize_dynamic(
                    proto, path, ["MatMul", "LSTM"], per_channel=True, nodes_to_quantize=in_blocks
                )
            else:
                path.write_bytes(proto.SerializeToString())
    finally:
        logging.disable(logging.NOTSET)
