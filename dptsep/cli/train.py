"""`dptsep train`"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dptsep.cli.common import AllowCommands, Device
from dptsep.errors import needs_extra

Directories = list[Path] | None


def train(
    config: Annotated[Path, Argument(help="A bundled config, such as base or finetune, or a YAML file.")],
    valid: Annotated[list[Path], Option(help="As --train, with other speakers.")],
    exp: Annotated[Path, Option(help="The experiment directory. A run that is there resumes.")],
    overrides: Annotated[list[str] | None, Argument(help="Such as train.max_steps=1000.")] = None,
    train: Annotated[
        Directories,
        Option(help="Speakers, two-channel recordings, ready mixtures or a data directory; may repeat."),
    ] = None,
    unlabeled: Annotated[
        Directories, Option(help="Instead of --train: recordings without references; may repeat.")
    ] = None,
    noise: Annotated[Directories, Option(help="A directory of noises to mix in; may repeat.")] = None,
    music: Annotated[Directories, Option(help="A directory of music to mix in; may repeat.")] = None,
    rirs: Annotated[
        Directories, Option(help="Measured impulse responses, a subdirectory per room; may repeat.")
    ] = None,
    init: Annotated[str | None, Option(help="A model whose weights to start from.")] = None,
    device: Device = "auto",
    devices: Annotated[int, Option(min=1, help="GPUs, or CPU processes, on each node.")] = 1,
    num_nodes: Annotated[int, Option(min=1)] = 1,
    allow_commands: AllowCommands = False,
) -> None:
    """Train a model, and leave the best one in EXP/model."""
    from dptsep.training.config import load_config

    settings = load_config(config, overrides or (), init)
    with needs_extra("train"):
        from dptsep.data.simulation.resources import Augmentation
        from dptsep.training.run import DataPaths, Run

    augmentation = Augmentation(noise or (), music or (), rirs or ())
    paths = DataPaths(train or (), valid, unlabeled or (), augmentation, allow_commands)
    if summary := Run(settings, paths, exp, init).train(device, devices, num_nodes):
        print(summary, file=sys.stderr)
