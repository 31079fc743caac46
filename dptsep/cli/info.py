"""`dptsep info`"""

from typing import Annotated

import typer


def info(model: Annotated[str | None, typer.Argument(help="A model, as --model takes it.")] = None) -> None:
    """List the bundled models, or print one model's card and cost."""
    from dptsep.models.cost import describe
    from dptsep.pretrained.directory import CARD
    from dptsep.pretrained.loading import bundled_names, load_model, locate

    if model is None:
        for name in bundled_names():
            print(f"{name}: {describe(load_model(name).config)}")
        return
    path = locate(model)
    summary = describe(load_model(path).config)
    if (path / CARD).is_file():
        print((path / CARD).read_text(encoding="utf-8", errors="replace"))
    print(summary)
