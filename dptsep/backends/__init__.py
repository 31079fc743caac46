"""Running a network on arrays: on a CPU's cores, on an accelerator, or in ONNX Runtime."""

import torch

from dptsep.backends.accelerator import AcceleratorBackend
from dptsep.backends.base import Backend
from dptsep.backends.cpu import CpuBackend, TiledCpuBackend
from dptsep.models.network import DPTNet
from dptsep.pretrained.onnx_network import OnnxNetwork
from dptsep.utils.devices import Precision, select_device

__all__ = ["Backend", "create_backend"]


def create_backend(model: DPTNet, device: str | torch.device, precision: Precision) -> Backend:
    device = select_device(device)
    if isinstance(model, OnnxNetwork):
        return CpuBackend(model, torch.device("cpu"), precision)
    return (TiledCpuBackend if device.type == "cpu" else AcceleratorBackend)(model, device, precision)
