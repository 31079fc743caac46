"""The bar that long work shows."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


def progress_bar() -> "Progress":
    """Drawn on standard error, and only if that is a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    shown = sys.stderr.isatty()
    return Progress(
        *columns,
        console=Console(stderr=True, quiet=not shown),
        transient=True,
        disable=not shown,
        redirect_stdout=sys.stdout.isatty(),
    )
