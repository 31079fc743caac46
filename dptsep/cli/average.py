"""`dptsep average`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dptsep.errors import DptsepError


def average(
    models: Annotated[list[str], Argument(help="Models of one config, each trained on from another.")],
    out: Annotated[Path, Option("--out", "-o", help="The model directory to write.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier average.")] = False,
) -> None:
    """Average the weights of several models."""
    from dptsep.pretrained.averaging import average_models
    from dptsep.pretrained.directory import open_derived_model, write_model
    from dptsep.pretrained.loading import locate

    if len(models) < 2:
        raise DptsepError("name at least two models")
    outputs = open_derived_model(out, overwrite, map(locate, models))
    network = average_models(models)
    write_model(outputs, network.config, network, f"The mean of the weights of {len(models)} models.\n")
