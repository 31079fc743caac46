"""Comparing a command with the last run of its experiment, so that no stale result passes as new."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from dptsep.errors import DptsepError
from dptsep.training.config import Config
from dptsep.utils.settings import parse_settings

# These set how long and how fast a run goes, and what it reports.
OPERATIONAL_KEYS = frozenset(
    [
        *(f"train.{key}" for key in ("max_steps", "max_minutes", "patience", "save_minutes", "log_every")),
        *(f"train.{key}" for key in ("compile", "cuda_graph", "recompute")),
        *("data.workers", "data.cache"),
    ]
)


class Inputs(NamedTuple):
    """What a run reads besides its config, under the keys of `runs.json`."""

    init: str | None
    init_fingerprint: str | None
    data: dict[str, str]
    """Fingerprints. An experiment of release 0.1 has only those of the listings."""
    data_names: dict[str, list[str]]
    """The names of the directories, by option."""


def find_changed_keys(old: Any, new: Any, prefix: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from find_changed_keys(old.get(key), new.get(key), f"{prefix}{key}.")
    elif old != new:
        yield prefix.removesuffix(".")


def _compare_configs(directory: Path, last_run: Mapping[str, Any], config: Config) -> list[str]:
    if ("task" in last_run["config"]) != hasattr(config, "task"):
        return ["model.task"]
    last_config = parse_settings(type(config), last_run["config"], directory / "runs.json")
    return list(find_changed_keys(last_config.model_dump(), config.model_dump()))


def _build_refusal(directory: Path, cause: str) -> DptsepError:
    return DptsepError(
        f"{directory}: {cause}; use a new --exp, with --init {directory / 'model'} to continue"
    )


def check_same_experiment(
    directory: Path, last_run: Mapping[str, Any], config: Config, inputs: Inputs
) -> None:
    """The network, the optimizer, the data and the initial weights cannot change within an experiment."""
    keys = _compare_configs(directory, last_run, config)
    init_key = "init_fingerprint" if last_run.get("init_fingerprint") else "init"
    differences = {
        "another network": any(key.startswith("model.") for key in keys)
        or bool({"train.early_exit", "train.early_exit.blocks"}.intersection(keys)),
        "another optimizer": "train.optimizer.name" in keys,
        "other data": any(inputs.data.get(key) != value for key, value in last_run["data"].items()),
        "another --init": inputs.init is not None and getattr(inputs, init_key) != last_run[init_key],
    }
    for difference, is_different in differences.items():
        if is_different:
            raise _build_refusal(directory, f"was trained with {difference}")


def check_same_settings(directory: Path, last_run: Mapping[str, Any], config: Config, step: int) -> None:
    """For a run with no steps left, in which a changed setting would have no effect."""
    if keys := [key for key in _compare_configs(directory, last_run, config) if key not in OPERATIONAL_KEYS]:
        raise _build_refusal(directory, f"has finished, with another value of {keys[0]}")
    if step > (config.train.max_steps or step):
        raise _build_refusal(directory, f"has trained {step} steps, more than train.max_steps")
