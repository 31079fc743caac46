"""`dptsep results`"""

from pathlib import Path
from typing import Annotated

import typer

from dptsep.errors import needs_extra


def results(
    exps: Annotated[list[Path], typer.Argument(help="Experiment folders that hold */scores.json.")],
) -> None:
    """Print the scores of a recipe's experiments as a Markdown page."""
    with needs_extra("score"):
        from dptsep.scoring.results import format_results

    print(format_results(exps), end="")
