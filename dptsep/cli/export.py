"""`dptsep export`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dptsep.cli.common import Task
from dptsep.errors import DptsepError, needs_extra


def export(
    model: Annotated[str, Argument(help="A model, as --model takes it.")],
    target: Annotated[Path, Argument(help="A file that ends in .onnx, or else a model directory.")],
    int8: Annotated[bool, Option("--int8", help="Quantise the ONNX model's blocks.")] = False,
    task: Task = None,
    freeze_router: Annotated[
        bool, Option("--freeze-router", help="Hold routers at their mean, which merges their experts.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier export.")] = False,
) -> None:
    """Store a model as ONNX, or as a model directory."""
    from dptsep.models.freezing import freeze_routers
    from dptsep.models.network import DPTNet
    from dptsep.pretrained.directory import CARD, open_derived_model, write_model
    from dptsep.pretrained.loading import load_weighted, locate, with_task
    from dptsep.utils.outputs import OutputFile

    if int8 and target.suffix != ".onnx":
        raise DptsepError("--int8 needs a target that ends in .onnx")
    path = locate(model)

    def load_network() -> DPTNet:
        network = with_task(load_weighted(path), task, model)
        return freeze_routers(network) if freeze_router else network

    if target.suffix == ".onnx":
        with needs_extra("onnx"):
            from dptsep.pretrained.onnx_export import export_onnx, is_exported_model

            output = OutputFile(target, overwrite=overwrite, is_legacy_file=is_exported_model)
            output.check()
            network = load_network()
            with output.write() as temporary_path:
                export_onnx(network, temporary_path, int8)
    else:
        outputs, network = open_derived_model(target, overwrite, [path]), load_network()
        card = (path / CARD).read_text("utf-8", "replace") if (path / CARD).is_file() else f"# {path.name}\n"
        write_model(outputs, network.config, network, card)
