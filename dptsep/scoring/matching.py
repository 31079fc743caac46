"""Matching files to recordings: by relative path, or else by base name."""

from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from unicodedata import normalize

from dptsep.errors import DptsepError
from dptsep.scoring import annotations
from dptsep.scoring.annotations import Annotations, Segment

Readers = Mapping[str, Callable[[Path], Annotations]]
"""By file extension."""

TURN_READERS: Readers = {"rttm": annotations.read_rttm}
REGION_READERS: Readers = {"uem": annotations.read_uem}
TRANSCRIPT_READERS: Readers = {
    "stm": annotations.read_stm,
    "json": annotations.read_json_transcript,
    "seglst": annotations.read_json_transcript,
}


class Entry[T](NamedTuple):
    """What a file holds about one recording."""

    name: str
    """The recording's name, after the file's directory relative to the root."""
    path: Path
    value: T


def normalize_id(name: str) -> str:
    """As in an RTTM, whose fields cannot contain whitespace."""
    return "_".join(normalize("NFC", name).split())


def get_relative_name(path: Path, root: Path) -> str:
    return path.relative_to(root).with_suffix("").as_posix()


class RecordingIndex:
    """Finds the recording id that a relative name refers to."""

    def __init__(self, ids: Collection[str]) -> None:
        self.ids = {normalize_id(recording_id): recording_id for recording_id in ids}
        self.by_base_name: dict[str, list[str]] = {}
        for key, recording_id in self.ids.items():
            self.by_base_name.setdefault(PurePosixPath(key).name, []).append(recording_id)

    def find_id(self, name: str) -> str | None:
        key = normalize_id(name)
        candidates = self.by_base_name.get(PurePosixPath(key).name, [])
        return self.ids.get(key) or (candidates[0] if len(candidates) == 1 else None)

    def match_entries[T](self, entries: Iterable[Entry[T]]) -> dict[str, T]:
        """By recording id. An entry of exactly that name has priority; entries of no known id are dropped."""
        groups: dict[str, list[Entry[T]]] = {}
        for entry in entries:
            if recording_id := self.find_id(entry.name):
                groups.setdefault(recording_id, []).append(entry)
        values = {}
        for recording_id, group in groups.items():
            exact = [entry for entry in group if normalize_id(entry.name) == normalize_id(recording_id)]
            first, *others = exact or group
            if conflict := next((entry for entry in others if entry.value != first.value), None):
                raise DptsepError(f"{first.path} and {conflict.path} both match recording {recording_id!r}")
            values[recording_id] = first.value
        return values


def read_entries(
    paths: Iterable[Path], root: Path, readers: Readers, index: RecordingIndex
) -> list[Entry[list[Segment]]]:
    """The annotations in those `paths` that `readers` take, which include Kaldi's `rttm` and `stm`.

    A file about one recording that is named after one in `index` refers to it, whatever id its lines give.
    """
    entries = []
    for path in paths:
        if not (read_file := readers.get(path.name.rpartition(".")[2].lower())):
            continue
        recordings, file_name = read_file(path), get_relative_name(path, root)
        for recording, segments in recordings.items():
            name = (PurePosixPath(file_name).parent / recording).as_posix()
            is_sidecar = len(recordings) == 1 and index.find_id(file_name)
            entries.append(Entry(file_name if is_sidecar else name, path, segments))
    return entries
