"""Speech separation with dual-path transformers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dptsep.errors import DptsepError

if TYPE_CHECKING:
    from dptsep.separate.result import SeparationResult
    from dptsep.separate.separator import Separator
    from dptsep.transcription.transcriber import Transcriber, transcribe

__all__ = ["DptsepError", "SeparationResult", "Separator", "Transcriber", "transcribe"]

# Importing torch takes about a second, so each of these is imported on first use.
_MODULES = {
    "SeparationResult": "separate.result",
    "Separator": "separate.separator",
    "Transcriber": "transcription.transcriber",
    "transcribe": "transcription.transcriber",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'dptsep' has no attribute {name!r}")
    return getattr(import_module(f"dptsep.{_MODULES[name]}"), name)
