"""Writing results: atomically, with their provenance, and never over a file that dptsep did not write.

One rule holds for every command: dptsep replaces or deletes a file only if it wrote that file, the content
is unchanged since, and the caller passed `overwrite` (the user asked, or a run resumes). Any other file is
foreign. What was written, and from what, is recorded in the hidden directory `.dptsep` beside the outputs.

A result of several files::

    outputs = OutputSet(output_directory, "talk", overwrite=overwrite or skip_existing)
    provenance = {"input": fingerprint_files([input_path]), "speakers": 2}
    if skip_existing and outputs.is_current(provenance):
        return outputs.get_paths()
    outputs.check([output_directory / "talk_s1.wav"])  # optional: fail before the computation
    with outputs.write(provenance) as staging:
        (staging / "talk_s1.wav").write_bytes(...)

A single file, which may also be a FIFO or `/dev/stdout`::

    OutputFile(path, overwrite=True).write_text(text)
"""

import hashlib
import json
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from dptsep.errors import DptsepError
from dptsep.utils import files
from dptsep.utils.fingerprints import hash_file, hash_files

RECORD_DIRECTORY = ".dptsep"
MAX_SYNCED_FILES = 1000  # A larger result is a corpus, for which an fsync per file takes too long.

Provenance = Mapping[str, Any]
"""Everything that a result depends on, as JSON values: fingerprints of inputs and models, and options."""

FileId = tuple[int, int]


def get_file_id(path: Path) -> FileId:
    """The device and the inode, which all names of one file have in common."""
    status = path.stat()
    return status.st_dev, status.st_ino


class FileState(NamedTuple):
    relative_path: str
    size: int
    mtime_ns: int
    digest: str


class Record(NamedTuple):
    provenance: Provenance | None
    """None for a result that release 0.1 wrote, or whose publication was interrupted."""
    states: list[FileState]


class OutputSet:
    """The files of one result, in `directory` or below it. Results that share a directory differ in `name`.

    `overwrite`: whether this result's own earlier files may be replaced or deleted.
    `input_ids`: `get_file_id` of the command's inputs, which stay even if they are its earlier outputs.
    `find_legacy_files`: the files of this result as release 0.1 wrote them, recognized by their content.
        It is called only while there is no record. They count as dptsep's own, of unknown provenance.

    Any number of threads and processes may use a directory at once, each with its own instance.
    """

    def __init__(
        self,
        directory: Path,
        name: str,
        *,
        overwrite: bool = False,
        input_ids: Collection[FileId] = (),
        find_legacy_files: Callable[[], Iterable[Path]] = tuple,
    ) -> None:
        self.directory, self.overwrite = directory, overwrite
        self.input_ids, self.find_legacy_files = input_ids, find_legacy_files
        key = hashlib.sha256(os.fsencode(name)).hexdigest()[:20]
        self.record_path = directory / RECORD_DIRECTORY / f"{key}.json"
        self._lock = FileLock(self.record_path.with_suffix(".lock"))

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Wait for other writers of this result, and exclude them. `write` does so itself; it may nest."""
        self.record_path.parent.mkdir(parents=True, exist_ok=True)
        with self._lock:
            yield

    def get_provenance(self) -> Provenance | None:
        """What the recorded result was made from, e.g. to name in an error what differs."""
        return self._read_record().provenance

    def get_paths(self) -> list[Path]:
        """The recorded files, sorted."""
        return sorted({self.directory / state.relative_path for state in self._read_record().states})

    def is_current(self, provenance: Provenance) -> bool:
        """Whether the result was made from `provenance`, and all its files exist unchanged."""
        record = self._read_record()
        return record.provenance == json.loads(json.dumps(provenance)) and all(
            self._matches(state, trust_mtime=True) for state in record.states
        )

    def is_foreign(self, path: Path) -> bool:
        """Whether `path` exists and is not an unchanged file of this result."""
        return os.path.lexists(path) and not any(
            self.directory / state.relative_path == path and self._matches(state)
            for state in self._read_record().states
        )

    def check(self, paths: Iterable[Path]) -> None:
        """Raise the `DptsepError` that `write` would raise for a result with these paths."""
        self._find_replaceable(paths, trust_mtime=True)

    @contextmanager
    def write(self, provenance: Provenance | None = None) -> Iterator[Path]:
        """Yield an empty staging directory. If the block succeeds, its files become the result.

        They move to the same relative paths in `directory`, and the earlier result's other files are
        deleted. If any destination is refused, nothing changes.
        """
        staging = self.record_path.with_suffix(".part")
        with self.lock():
            shutil.rmtree(staging, ignore_errors=True)  # left by a killed process
            staging.mkdir()
            try:
                yield staging
                self._publish(staging, provenance or {})
            finally:
                shutil.rmtree(staging, ignore_errors=True)

    def _publish(self, staging: Path, provenance: Provenance) -> None:
        staged_paths = sorted(path for path in staging.rglob("*") if path.is_file())
        if len(staged_paths) <= MAX_SYNCED_FILES:
            for path in staged_paths:
                files.sync(path)
        states = _describe_files(staging, staged_paths)
        moves = {path: self.directory / path.relative_to(staging) for path in staged_paths}
        old_states = self._find_replaceable(moves.values())
        for parent in {destination.parent for destination in moves.values()}:
            parent.mkdir(parents=True, exist_ok=True)

        # If the process is killed from here on, both versions of each file are known to be dptsep's own.
        self._write_record(Record(None, [*old_states.values(), *states]))
        for path in old_states.keys() - moves.values():
            self._delete(path)
        for path, destination in moves.items():
            if is_stream(destination):
                _copy_to_stream(path, destination)
            else:
                shutil.move(path, destination)  # a rename, unless a subdirectory is another file system
        self._write_record(Record(provenance, states))

    def _find_replaceable(self, paths: Iterable[Path], trust_mtime: bool = False) -> dict[Path, FileState]:
        """The earlier result's unchanged files. Raises unless they, and those at `paths`, may be replaced."""
        states = self._read_record().states
        own = {
            self.directory / state.relative_path: state
            for state in states
            if self._matches(state, trust_mtime)
        }
        existing_paths = [path for path in paths if os.path.lexists(path) and not is_stream(path)]
        for path in (*existing_paths, *own):
            if path.exists() and get_file_id(path) in self.input_ids:
                raise DptsepError(f"{path}: is an input, which is never overwritten; choose another output")
            if path not in own:
                is_modified = any(self.directory / state.relative_path == path for state in states)
                cause = (
                    "was modified after dptsep wrote it" if is_modified else "was not written by this command"
                )
                raise DptsepError(f"{path}: already exists and {cause}; move it, or choose another output")
        if own and not self.overwrite:
            path = existing_paths[0] if existing_paths else min(own)
            raise DptsepError(f"{path}: already exists; use --overwrite to replace it")
        return own

    def _matches(self, state: FileState, trust_mtime: bool = False) -> bool:
        path = self.directory / state.relative_path
        try:
            status = path.lstat()
        except OSError:
            return False
        if not stat.S_ISREG(status.st_mode) or status.st_size != state.size:
            return False
        return (trust_mtime and status.st_mtime_ns == state.mtime_ns) or hash_file(path) == state.digest

    def _delete(self, path: Path) -> None:
        """Delete a file, and the subdirectories that this leaves empty."""
        path.unlink(missing_ok=True)
        with suppress(OSError):
            for parent in path.relative_to(self.directory).parents[:-1]:
                (self.directory / parent).rmdir()

    @cached_property
    def _legacy_record(self) -> Record:
        paths = [path for path in self.find_legacy_files() if path.is_file()]
        return Record(None, _describe_files(self.directory, paths))

    def _read_record(self) -> Record:
        if not self.record_path.exists():
            return self._legacy_record
        try:
            values = json.loads(self.record_path.read_bytes())
            states = [FileState(*state) for state in values["files"]]
            # A record can come with a downloaded directory, so it must not name files outside.
            is_valid = not any(
                re.search(r"^[/\\]|^\w:[/\\]|(^|[/\\])\.\.[/\\]", state.relative_path) for state in states
            )
            return Record(values["provenance"], states) if is_valid else Record(None, [])
        except (ValueError, KeyError, TypeError):
            return Record(None, [])  # Without a usable record, every file is foreign.

    def _write_record(self, record: Record) -> None:
        files.write_text(
            self.record_path, json.dumps({"provenance": record.provenance, "files": record.states})
        )


class OutputFile:
    """A result that is one file. A FIFO, a device or `/dev/stdout` is written to, and gets no record.

    `is_legacy_file` recognizes the file as release 0.1 wrote it. See `OutputSet` for the other parameters.
    """

    def __init__(
        self,
        path: Path,
        *,
        overwrite: bool = False,
        input_ids: Collection[FileId] = (),
        is_legacy_file: Callable[[Path], bool] = lambda path: False,
    ) -> None:
        self.path = path
        self.outputs = OutputSet(
            path.parent,
            f"file:{path.name}",
            overwrite=overwrite,
            input_ids=input_ids,
            find_legacy_files=lambda: [path] if path.is_file() and is_legacy_file(path) else [],
        )

    def check(self) -> None:
        """Raise the `DptsepError` that `write` would raise."""
        if not is_stream(self.path):
            self.outputs.check([self.path])

    @contextmanager
    def write(self, provenance: Provenance | None = None) -> Iterator[Path]:
        """Yield a temporary path with the same file name. If the block succeeds, it becomes the file."""
        if is_stream(self.path):
            with tempfile.TemporaryDirectory() as directory:
                yield Path(directory, self.path.name)
                _copy_to_stream(Path(directory, self.path.name), self.path)
        else:
            with self.outputs.write(provenance) as staging:
                yield staging / self.path.name

    def write_text(self, text: str, provenance: Provenance | None = None) -> None:
        with self.write(provenance) as temporary_path:
            temporary_path.write_bytes(files.encode_text(text))


def _describe_files(directory: Path, paths: list[Path]) -> list[FileState]:
    return [
        FileState(path.relative_to(directory).as_posix(), status.st_size, status.st_mtime_ns, digest)
        for path, status, digest in zip(paths, map(Path.stat, paths), hash_files(paths))
    ]


def _get_descriptor(path: Path) -> int | None:
    """The file descriptor that a path such as `/dev/stdout` or `/dev/fd/3` names."""
    match = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", str(path))
    return int(match[1]) if match else {"/dev/stdout": 1, "/dev/stderr": 2}.get(str(path))


def is_stream(path: Path) -> bool:
    """Whether `path` is written to rather than replaced. `/dev/stdout` is, even if redirected to a file."""
    return _get_descriptor(path) is not None or path.is_fifo() or path.is_char_device()


def _copy_to_stream(source: Path, destination: Path) -> None:
    sys.stdout.flush()
    descriptor = _get_descriptor(destination)  # Reopening a redirected descriptor would truncate its file.
    with (
        source.open("rb") as source_file,
        destination.open("wb") if descriptor is None else open(descriptor, "wb", closefd=False) as stream,
    ):
        shutil.copyfileobj(source_file, stream)
