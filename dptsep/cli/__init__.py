"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import signal
import sys
from typing import Annotated

import typer

from dptsep.cli import (
    average,
    compare,
    evaluate,
    export,
    info,
    inspect,
    prepare,
    results,
    score,
    separate,
    serve,
    stream,
    train,
    transcribe,
    validate,
)
from dptsep.cli.common import CommandGroup, describe, keep_freed_memory, print_message
from dptsep.errors import DptsepError

app = typer.Typer(
    cls=CommandGroup,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    separate.separate,
    transcribe.transcribe,
    serve.serve,
    stream.stream,
    train.train,
    average.average,
    score.score,
    compare.compare,
    results.results,
    validate.validate,
    export.export,
    info.info,
    inspect.inspect,
):
    app.command()(command)
app.add_typer(prepare.app, name="prepare")
app.add_typer(evaluate.app, name="evaluate")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"dptsep {version('dptsep')}")
        raise typer.Exit


@app.callback()
def dptsep(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit."),
    ] = False,
) -> None:
    """Split a recording into one track per speaker; train and score the models that do it."""


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # It would list each of its objects as a leak.
        gc.freeze()


def main() -> None:
    keep_freed_memory()
    # Importing torch makes many objects and little garbage. Searching them costs a third of a short run.
    gc.set_threshold(200_000)
    atexit.register(_skip_last_collection)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Tidy up as for Ctrl-C.
    try:
        app()
    except (DptsepError, OSError) as error:
        print_message(describe(error))
        sys.exit(1)
