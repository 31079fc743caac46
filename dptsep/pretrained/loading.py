"""From what a user calls a model to the network."""

import re
from collections.abc import Sequence
from pathlib import Path

from dptsep.errors import DptsepError
from dptsep.models.config import TASKS, Task
from dptsep.models.network import DPTNet
from dptsep.pretrained import peers
from dptsep.pretrained.directory import CARD, CONFIG, WEIGHTS, build_model, read_model_directory
from dptsep.pretrained.onnx_network import OnnxNetwork
from dptsep.utils.files import StrPath

BUNDLED = Path(__file__).parent / "bundled"
DEFAULT = "base"
EXPERIMENT_MODEL = "model"  # the subdirectory in which `train` keeps its best model
HUB_ID = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\w[\w./-]*))?")


def bundled_names() -> list[str]:
    return sorted(path.parent.name for path in BUNDLED.glob(f"*/{CONFIG}"))


def locate(name: StrPath, patterns: Sequence[str] = peers.PATTERNS) -> Path:
    """The directory or file of a bundled model, a path, or a Hugging Face Hub id, tried in this order.

    Of a Hub repository, only a model directory's files and those that match `patterns` are downloaded.
    """
    if isinstance(name, str) and name in bundled_names():
        return BUNDLED / name
    path = Path(name)
    if (path / EXPERIMENT_MODEL / WEIGHTS).exists() and not (path / WEIGHTS).exists():
        return path / EXPERIMENT_MODEL
    if path.exists():
        return path
    # A mistyped `exp/model` looks like an id, but where `exp` is a directory it is not sent to the Hub.
    if isinstance(name, str) and (hub_id := HUB_ID.fullmatch(name)) and not Path(path.parts[0]).exists():
        return _download(hub_id["repository"], hub_id["revision"], [CONFIG, WEIGHTS, CARD, *patterns])
    raise DptsepError(f"{name}: no such model; give a path, a Hub id or one of: {', '.join(bundled_names())}")


def _download(repository: str, revision: str | None, patterns: list[str]) -> Path:
    from huggingface_hub import errors, snapshot_download

    try:
        return Path(snapshot_download(repository, revision=revision, allow_patterns=patterns))
    except errors.GatedRepoError:
        cause = "is gated; accept its terms on the Hub, then run `hf auth login` or set HF_TOKEN"
    except errors.RevisionNotFoundError:
        cause = f"has no revision {revision!r} on the Hub"
    except errors.RepositoryNotFoundError:
        cause = "no such model here or on the Hub; for a private one, run `hf auth login` or set HF_TOKEN"
    except (errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled):
        cause = "is not a path or in the Hub's cache, and the Hub is unreachable or HF_HUB_OFFLINE is set"
    except Exception as error:  # The client also raises its HTTP library's errors, and the system's.
        cause = f"could not be downloaded from the Hub: {error!r:.200}"
    raise DptsepError(f"{repository}: {cause}")


def load_model(name: StrPath, task: Task | None = None) -> DPTNet:
    """Anything that can separate."""
    path = locate(name)
    if path.suffix != ".onnx":
        return with_task(load_weighted(path), task, name)
    model = OnnxNetwork(path)
    if task not in (None, model.config.task):
        raise DptsepError(f"{name}: an ONNX model has one task; choose it when you export")
    return model


def with_task(model: DPTNet, task: Task | None, name: StrPath) -> DPTNet:
    if task not in (None, *TASKS):
        raise DptsepError(f"unknown task {task!r}; choose from {', '.join(TASKS)}")
    if task and not model.config.task:
        raise DptsepError(f"{name}: was not trained with a choice of tasks")
    model.config = model.config.model_copy(update={"task": task or model.config.task})
    return model


def load_weighted(name: StrPath) -> DPTNet:
    """A network with its weights in torch, which can be trained and exported."""
    path = locate(name)
    if path.suffix == ".onnx":
        raise DptsepError(f"{path}: an ONNX model can only separate; name the model that it was made from")
    if path.name in (CONFIG, WEIGHTS):
        path = path.parent
    if (path / WEIGHTS).exists() or (path / CONFIG).exists():
        return build_model(*read_model_directory(path), path)
    return build_model(*peers.read_checkpoint(path), path)
