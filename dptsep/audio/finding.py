"""Finding the recordings in a directory."""

import os
from pathlib import Path

from dptsep.errors import DptsepError

SUFFIXES = frozenset(
    """.3g2 .3ga .3gp .aac .ac3 .aif .aifc .aiff .amr .ape .asf .au .avi .awb .caf .dts .eac3 .flac .flv .gsm
    .m2ts .m4a .m4b .m4r .m4v .mka .mkv .mov .mp2 .mp3 .mp4 .mpc .mpeg .mpg .mts .oga .ogg .ogv .opus .ra
    .rf64 .rm .snd .sph .spx .ts .tta .voc .w64 .wav .wave .weba .webm .wma .wmv .wv .wv1 .wv2
    """.split()  # noqa: SIM905
)


def _raise_scan_error(error: OSError) -> None:
    raise DptsepError(f"{error.filename}: cannot be scanned: {error.strerror}")


def _reject_broken_link(path: Path) -> None:
    if path.is_symlink() and not path.exists():
        raise DptsepError(f"{path}: is a broken link to {path.readlink()}")


def find_files(directory: Path) -> list[Path]:
    """Every file below `directory` that is not hidden, sorted. Each linked directory is entered once.

    An unreadable directory is an error, and so is a broken link, which may stand for one. A broken link
    that is named as a recording is returned, so that a batch can report it and continue.
    """
    paths, visited = [], set()
    for parent, subdirectories, names in os.walk(directory, onerror=_raise_scan_error, followlinks=True):
        if (real_path := Path(parent).resolve()) in visited:
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = sorted(name for name in subdirectories if name[0] != "." and name != "lost+found")
        for path in (Path(parent, name) for name in names if name[0] != "."):
            if path.suffix.lower() not in SUFFIXES:
                _reject_broken_link(path)
            if path.is_file() or not path.exists():
                paths.append(path)
    return sorted(paths)


def find_audio(directory: Path) -> list[Path]:
    """The files below `directory` that are named as audio or video; none if it does not exist."""
    _reject_broken_link(directory)
    if not directory.is_dir():
        return []
    paths = [path for path in find_files(directory) if path.suffix.lower() in SUFFIXES]
    for path in paths:
        _reject_broken_link(path)
    return paths
