"""The names of a recording's result files. `base` is the output directory joined with the input's stem."""

import re
from collections.abc import Iterable, Iterator
from itertools import count, takewhile
from pathlib import Path

from dptsep.audio.writer import FORMATS, is_our_track
from dptsep.errors import DptsepError
from dptsep.utils.outputs import RECORD_DIRECTORY

RESIDUAL_LABEL = "residual"


def get_speaker_label(index: int) -> str:
    return f"s{index + 1}"


def check_speaker_name(name: str) -> None:
    """A name becomes part of file names, and must not pass for a label of dptsep's own."""
    if not (name.isprintable() and re.fullmatch(r'[^\s/\\:*?"<>|][^/\\:*?"<>|]{0,63}', name)):
        raise DptsepError(
            f'the speaker name {name!r} must have 1 to 64 characters, and none of / \\ : * ? " < > |'
        )
    if re.fullmatch(rf"(c\d+_)?(s\d+|{RESIDUAL_LABEL})", name, re.IGNORECASE):
        raise DptsepError(f"the speaker name {name!r} is reserved for tracks without a name")


def get_track_path(base: Path, label: str, suffix: str) -> Path:
    return Path(f"{base}_{label}.{suffix}")


def get_sidecar_path(base: Path, suffix: str) -> Path:
    """A file that describes all tracks, such as the RTTM."""
    return Path(f"{base}.{suffix}")


def get_track_order(path: Path) -> tuple[int, float]:
    """A key that sorts the tracks of one recording by channel and speaker, with each residual last."""
    match = re.search(r"(?:_c(\d+))?_(?:s(\d+)|[a-z]+)$", path.stem)
    channel, speaker = match.groups() if match else (None, None)
    return int(channel or 0), float(speaker or "inf")


def is_track(path: Path) -> bool:
    """Whether `path` has dptsep's signature, and is named as a track or lies in an output directory."""
    is_named = bool(re.search(rf"_(s\d+|{RESIDUAL_LABEL})$", path.stem))
    return (is_named or (path.parent / RECORD_DIRECTORY).is_dir()) and path.is_file() and is_our_track(path)


def find_tracks(base: Path, label_prefixes: Iterable[str]) -> Iterator[Path]:
    """The tracks that dptsep wrote for `base`, in any format."""
    for prefix in label_prefixes:
        for suffix in FORMATS:
            numbered = (get_track_path(base, prefix + get_speaker_label(index), suffix) for index in count())
            residual = get_track_path(base, prefix + RESIDUAL_LABEL, suffix)
            yield from filter(is_track, [*takewhile(Path.exists, numbered), residual])
