"""Asteroid's and ESPnet's DPTNet checkpoints, as configs and weights of our network."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from torch import Tensor
from torch.torch_version import TorchVersion

from dptsep.errors import DptsepError
from dptsep.utils.yaml_config import read_yaml

PATTERNS = ("pytorch_model.bin", "*.pth", "*config.yaml")

# Asteroid stores torch's version, and its metrics as NumPy scalars, which NumPy 1 and 2 pickle differently.
_NUMPY_SCALAR = np.float64().__reduce__()[0]
SAFE_GLOBALS: list[Any] = [
    TorchVersion,
    np.dtype,
    *(type(np.dtype(code)) for code in "?bhilqefd"),
    *((_NUMPY_SCALAR, f"numpy.{module}.multiarray.scalar") for module in ("core", "_core")),
]

Imported = tuple[dict[str, Any], dict[str, Tensor]]

# Each rule rewrites a part of a peer's name for a tensor. They are applied in order.
COMMON_NAMES = {
    r"\.in_proj_": ".qkv.",
    r"\.out_proj\.": ".out.",
    r"\.gamma$": ".weight",
    r"\.beta$": ".bias",
    r"\.norm_ff\.": ".1.norm.",
}
ASTEROID_NAMES = {
    r"^encoder\.filterbank\._filters": "coder.analysis.weight",
    r"^decoder\.filterbank\._filters": "coder.synthesis.weight",
    r"^masker\.in_norm": "coder.norm",
    r"^masker\.first_out\.0": "coder.prelu",
    r"^masker\.first_out\.1": "coder.split",
    r"^masker\.net_out\.0": "coder.value",
    r"^masker\.net_gate\.0": "coder.gate",
    r"^masker\.layers\.(\d+)\.0": r"blocks.\1.intra",
    r"^masker\.layers\.(\d+)\.1": r"blocks.\1.inter",
    r"\.mha\.": ".0.layer.",
    r"\.norm_mha\.": ".0.norm.",
    r"\.recurrent\.": ".1.layer.lstm.",
    r"\.linear\.": ".1.layer.out.",
}
ESPNET_NAMES = {
    r"^encoder\.conv1d": "coder.analysis",
    r"^decoder\.convtrans1d": "coder.synthesis",
    r"^separator\.enc_LN": "coder.norm",
    r"^separator\.dptnet\.output\.0": "coder.prelu",
    r"^separator\.dptnet\.output\.1": "coder.split",
    r"^separator\.output\.0": "coder.value",
    r"^separator\.output_gate\.0": "coder.gate",
    r"^separator\.dptnet\.row_transformer\.(\d+)": r"blocks.\1.intra",
    r"^separator\.dptnet\.col_transformer\.(\d+)": r"blocks.\1.inter",
    r"\.self_attn\.": ".0.layer.",
    r"\.norm_attn\.": ".0.norm.",
    r"\.rnn\.": ".1.layer.lstm.",
    r"\.feed_forward\.2\.": ".1.layer.out.",
}


class _EspnetLoader(yaml.SafeLoader):
    """ESPnet dumps tuples and the like with Python tags. We need none of them, so they read as null."""


_EspnetLoader.add_multi_constructor("tag:yaml.org,2002:python/", lambda *_: None)


def read_checkpoint(path: Path) -> Imported:
    """`path` is a checkpoint, ESPnet's `config.yaml`, or a folder that holds one checkpoint."""
    if path.is_dir() or path.suffix == ".yaml":
        folder = path if path.is_dir() else path.parent
        found = {file.resolve(): file for pattern in PATTERNS[:2] for file in folder.rglob(pattern)}
        if len(found) != 1:
            raise DptsepError(
                f"{path}: holds {len(found)} checkpoints; name one" if found else f"{path}: holds no model"
            )
        (path,) = found.values()
    try:
        with torch.serialization.safe_globals(SAFE_GLOBALS), warnings.catch_warnings(action="ignore"):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # What a broken pickle raises depends on where it breaks.
        raise DptsepError(
            f"{path}: not a checkpoint of plain tensors in torch's zip format; code in one is never run"
        ) from None
    try:
        if "model_args" in content:
            return _from_asteroid(content, path)
        if "encoder.conv1d.weight" in content:
            return _from_espnet(content, path)
    except (LookupError, TypeError, AttributeError, ValueError, RuntimeError) as error:
        raise DptsepError(f"{path}: an incomplete checkpoint ({error!r:.80})") from None
    raise DptsepError(f"{path}: neither an Asteroid nor an ESPnet DPTNet")


def _require(path: Path, values: dict[str, Any], **allowed: Any) -> None:
    """A missing key has the peer's default, which is the value allowed."""
    for key, value in allowed.items():
        if str(values.get(key, value)).lower() != str(value).lower():
            raise DptsepError(f"{path}: {key}={values[key]!r:.40} cannot be imported, only {value!r}")


def _translate(weights: dict[str, Tensor], names: dict[str, str]) -> dict[str, Tensor]:
    translated = {}
    for name, tensor in weights.items():
        for pattern, replacement in (names | COMMON_NAMES).items():
            name = re.sub(pattern, replacement, name)
        if ".norm." in name:
            tensor = tensor.flatten()
        elif tensor.ndim > 2:  # Convolutions are linear layers here.
            tensor = tensor.flatten(1).T if "synthesis" in name else tensor.flatten(1)
        translated[name] = tensor
    return translated


def _config(
    rate: float, speakers: int, blocks: int, heads: int, hidden: int, **encoder: Any
) -> dict[str, Any]:
    layers = [{"name": "attention", "heads": heads}, {"name": "recurrent", "hidden": hidden}]
    return {
        "sample_rate": rate,
        "speakers": speakers,
        "width": encoder["filters"],
        "blocks": blocks,
        "encoder": {"name": "learned", "bottleneck": False, "chunk_padding": "whole", "overlap_add": "mean"}
        | encoder,
        "norm": {"name": "global", "place": "post", "eps": encoder["eps"]},
        "intra": layers,
        "inter": layers,
        "raw_input": True,
    }


def _from_asteroid(content: dict[str, Any], path: Path) -> Imported:
    args = content["model_args"]
    _require(path, content, model_name="DPTNet")
    _require(path, args, fb_name="FreeFB", norm_type="gLN", ff_activation="relu", bidirectional=True)
    config = _config(
        args.get("sample_rate", 8000),  # Old checkpoints state none; this is Asteroid's default.
        args["n_src"],
        args["n_repeats"],
        args["n_heads"],
        args["ff_hid"],
        filters=args["n_filters"],
        kernel=args["kernel_size"],
        stride=args["stride"],
        activation=args.get("encoder_activation", "relu") or "linear",
        chunk=args["chunk_size"],
        chunk_hop=args["hop_size"] or args["chunk_size"] // 2,
        mask=args["mask_act"],
        eps=1e-8,
    )
    return config, _translate(content["state_dict"], ASTEROID_NAMES)


def _from_espnet(weights: dict[str, Tensor], path: Path) -> Imported:
    values = read_yaml(path.with_name("config.yaml"), _EspnetLoader)
    args, encoder = values["separator_conf"], values["encoder_conf"]
    _require(path, values, separator="dptnet", encoder="conv", decoder="conv")
    _require(
        path,
        args,
        rnn_type="lstm",
        norm_type="gLN",
        activation="relu",
        bidirectional=True,
        predict_noise=False,
    )
    if (chunk := args.get("segment_size", 20)) % 2:
        raise DptsepError(f"{path}: an odd segment_size cannot be imported")
    # The config states no rate, but ESPnet's recipes name their folders by it, as `enh_stats_16k`.
    named = re.search(r"enh_stats_(\d+)(k?)", str(values.get("train_shape_file")))
    config = _config(
        int(named[1]) * (1000 if named[2] else 1) if named else 8000,
        args.get("num_spk", 2),
        args.get("layer", 6),
        args.get("att_heads", 4),
        args.get("unit", 256),
        filters=encoder["channel"],
        kernel=encoder["kernel_size"],
        stride=encoder["stride"],
        chunk=chunk,
        chunk_hop=chunk // 2,
        mask=args.get("nonlinear", "relu"),
        eps=torch.finfo(torch.float32).eps,
    )
    return config, _translate(weights, ESPNET_NAMES)
