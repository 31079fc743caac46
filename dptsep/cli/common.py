"""What the commands share: options, error lines and process set-up."""

import ctypes
import os
import platform
import re
import sys
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperGroup

Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:1, ...")]
Model = Annotated[
    str,
    typer.Option(
        "--model", "-m", help="A bundled model, a model or experiment directory, a Hub id, or a checkpoint."
    ),
]
EmbeddingModel = Annotated[
    str | None, typer.Option(help="Another speaker embedding: a model directory, an ONNX model or a Hub id.")
]
AsrModel = Annotated[str, typer.Option(help="A Whisper model: a Hub id or a directory.")]
Precision = Annotated[
    Literal["auto", "fp32", "bf16"], typer.Option(help="auto takes bf16 where that is faster.")
]
Task = Annotated[
    Literal["denoise", "separate"] | None,
    typer.Option(help="For a model that learned both: remove the background too, or separate only."),
]
Jobs = Annotated[
    int | None, typer.Option("--jobs", "--nj", "-j", min=1, help="By default one for each core.")
]
Shard = Annotated[str | None, typer.Option(help="K/N: only the Kth of N fixed parts of the inputs, from 1.")]
AllowCommands = Annotated[
    bool, typer.Option("--allow-commands", help="Run list entries that end in '|' as shell commands.")
]


class CommandGroup(TyperGroup):
    """Labels a repeated parameter in the help as `<path>`, not with its Python type `<list[Path]>`."""

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        command: Any = super().get_command(ctx, cmd_name)
        for parameter in command.params if command else ():
            label = re.sub(r"list\[(\w+)\]", lambda match: match[1].lower(), parameter.display_type(ctx))
            parameter.display_type = lambda ctx, label=label: label
        return command


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def print_message(message: str) -> None:
    """One line on standard error, whatever control characters a file's name may hold."""
    line = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in message)
    print(f"dptsep: {line}", file=sys.stderr)


def keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the system, only to fault it in for the next layer."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for option in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, 2**30)


def keep_few_kernels() -> None:
    """oneDNN keeps its last 1,024 kernels. Recordings of many lengths make that a gigabyte."""
    for capacity in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(capacity, "128")
