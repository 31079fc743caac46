"""`dptsep validate`"""

from pathlib import Path
from typing import Annotated

import typer

from dptsep.cli.common import AllowCommands, Jobs, print_message


def validate(
    data: Annotated[Path, typer.Argument(help="A data directory.")],
    jobs: Jobs = None,
    allow_commands: AllowCommands = False,
) -> None:
    """Check a data directory and all its audio, and name the file and line of each error."""
    from dptsep.data.validation import validate_directory

    utterance_count, errors = validate_directory(data, allow_commands, jobs)
    for error in errors:
        print_message(error)
    print(f"{data}: {utterance_count} utterances, {len(errors)} faults")
    raise typer.Exit(1 if errors else 0)
