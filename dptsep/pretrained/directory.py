"""Model directories: `config.json`, `model.safetensors`, and a card in `README.md`."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from dptsep.errors import DptsepError
from dptsep.models.config import ModelConfig
from dptsep.models.network import DPTNet
from dptsep.utils.files import encode_text, read_text
from dptsep.utils.outputs import OutputSet, get_file_id
from dptsep.utils.settings import MAX_CONFIG_BYTES, Settings, parse_settings

FORMAT_VERSION = 1
CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"


def describe_config(config: Settings) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, "model": config.model_dump(mode="json")}


def parse_config(text: str, source: Path) -> Any:
    """The raw values of the network, from JSON as `describe_config` makes it."""
    try:
        values = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DptsepError(f"{source}: not valid JSON: {error}") from None
    if not isinstance(values, dict) or not {"format_version", "model"} <= values.keys():
        raise DptsepError(f"{source}: not the config of a dptsep model")
    if values["format_version"] != FORMAT_VERSION:
        raise DptsepError(f"{source}: format version {values['format_version']!r:.20} needs a newer dptsep")
    return values["model"]


def get_model_outputs(directory: Path, adopt_legacy: bool = False) -> OutputSet:
    """The files of a trained model. `adopt_legacy` asserts that release 0.1 wrote them, with no record."""
    paths = [directory / name for name in (CONFIG, WEIGHTS, CARD)] if adopt_legacy else []
    return OutputSet(directory, "model", overwrite=True, find_legacy_files=lambda: paths)


def check_model_directory(directory: Path, adopt_legacy: bool = False) -> None:
    """Raise now if `write_model_directory` would refuse, e.g. before a training run starts."""
    get_model_outputs(directory, adopt_legacy).check([directory / CONFIG, directory / WEIGHTS])


def open_derived_model(directory: Path, overwrite: bool, source_directories: Iterable[Path]) -> OutputSet:
    """The checked destination of `export` or `average`, never a trained model or a source."""
    source_ids = {get_file_id(path / WEIGHTS) for path in source_directories if (path / WEIGHTS).exists()}
    outputs = OutputSet(directory, "derived model", overwrite=overwrite, input_ids=source_ids)
    outputs.check([directory / CONFIG, directory / WEIGHTS])
    return outputs


def write_model(outputs: OutputSet, config: Settings, module: nn.Module, card: str) -> None:
    """Other files in the directory stay, and so does an edited card."""
    with outputs.write() as staging:
        (staging / CONFIG).write_text(json.dumps(describe_config(config), indent=2) + "\n")
        weights = {name: tensor.cpu().contiguous() for name, tensor in module.state_dict().items()}
        (staging / WEIGHTS).write_bytes(safetensors.torch.save(weights))
        if not outputs.is_foreign(outputs.directory / CARD):
            (staging / CARD).write_bytes(encode_text(card))


def write_model_directory(
    directory: Path, config: Settings, module: nn.Module, card: str, adopt_legacy: bool = False
) -> None:
    """Write a trained model, or update the one that training wrote before."""
    write_model(get_model_outputs(directory, adopt_legacy), config, module, card)


def read_model_directory(directory: Path) -> tuple[Any, dict[str, Tensor]]:
    """The raw config and the weights."""
    values = parse_config(read_text(directory / CONFIG, MAX_CONFIG_BYTES), directory / CONFIG)
    try:
        return values, safetensors.torch.load_file(directory / WEIGHTS)
    except (OSError, safetensors.SafetensorError) as error:
        raise DptsepError(f"{directory / WEIGHTS}: cannot read the weights: {error}") from None


def load_weights(module: nn.Module, weights: dict[str, Tensor], source: object) -> None:
    expected = module.state_dict()
    for name in sorted(expected.keys() | weights.keys()):
        if name not in weights or name not in expected or weights[name].shape != expected[name].shape:
            raise DptsepError(f"{source}: the weights do not fit the config, first at {name!r}")
        is_float_expected = expected[name].is_floating_point()  # BatchNorm's batch counter is an integer.
        if weights[name].is_floating_point() != is_float_expected:
            raise DptsepError(f"{source}: {name!r} is {weights[name].dtype}, not {expected[name].dtype}")
        if not weights[name].float().isfinite().all():
            raise DptsepError(f"{source}: {name!r} holds values that are not finite numbers")
    module.load_state_dict(weights)


def save_model(model: DPTNet, directory: Path, card: str, adopt_legacy: bool = False) -> None:
    write_model_directory(directory, model.config, model, card, adopt_legacy)


def build_model(values: Any, weights: dict[str, Tensor], source: object) -> DPTNet:
    """A network from a raw config and its weights, in evaluation mode."""
    config = parse_settings(ModelConfig, values, source)
    with torch.random.fork_rng(devices=[]):  # Loading leaves the caller's random numbers alone.
        model = DPTNet(config)
    load_weights(model, weights, source)
    return model.eval()


def fingerprint_weights(module: nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in module.state_dict().values():
        digest.update(tensor.to("cpu", torch.float32).contiguous().numpy().data)
    return digest.hexdigest()
