"""From the paths, directories and lists that a user names to recordings, each with a name of its own."""

import hashlib
import math
import os
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, count, takewhile
from pathlib import Path
from typing import NamedTuple, Self

from dptsep.audio.buffer import SampleBuffer
from dptsep.audio.finding import SUFFIXES, find_files
from dptsep.audio.reader import Recording, Source, name_of
from dptsep.data.directory import Clip, has_multichannel_references, is_data_directory, read_scp
from dptsep.errors import DamagedAudioError, DptsepError
from dptsep.outputs.names import is_track
from dptsep.utils.outputs import FileId, get_file_id


class DecodedInput(NamedTuple):
    name: str
    samples: SampleBuffer
    """(channels, time). The caller closes it."""
    sample_rate: int
    warnings: list[str]

    def compute_fingerprint(self) -> str:
        """Of the decoded audio, so it serves a pipe, a command and a segment as it does a file."""
        digest = hashlib.sha256(f"{self.sample_rate} {self.samples.row_count}".encode())
        for block, _ in self.samples.iterate_blocks(2**16):
            digest.update(block.data)
        return digest.hexdigest()


@dataclass(frozen=True)
class Input:
    source: Source | Clip
    name: str
    """For messages."""
    stem: str
    """What its results are named after. It holds the subdirectories of a file that a scan found."""
    start: float = 0.0
    end: float | None = None
    reference_count: int | None = None
    """The number of reference sources that its data directory lists."""
    has_multichannel_references: bool = False
    """If so, they are scored at their first channel, which is then separated instead of the downmix."""

    @classmethod
    def from_source(cls, source: Source) -> Self:
        name = name_of(source)
        return cls(
            Path(source) if isinstance(source, str | os.PathLike) else source,
            name,
            Path(name).stem.strip("<>"),
        )

    def decode(
        self,
        salvage: bool,
        temporary_directory: Path | None = None,
        report_progress: Callable[[float, float | None], None] | None = None,
        max_seconds: float = math.inf,
    ) -> DecodedInput:
        """Read all samples into temporary files, so that damage shows before any is separated."""
        source = self.source.source() if isinstance(self.source, Clip) else self.source
        channel = self.source.channel if isinstance(self.source, Clip) else None
        with Recording(source, salvage, self.name, channel) as recording:
            samples = SampleBuffer(recording.channels, temporary_directory)
            for block in recording.blocks(self.start, self.end):
                samples.append(block.T)
                if samples.length > max_seconds * recording.rate:
                    raise DptsepError(f"{self.name}: longer than the limit of {max_seconds:g} s")
                if report_progress:
                    report_progress(0, recording.duration)
            warnings = recording.warnings
            if recording.damage:
                warnings.append(f"{recording.damage}, and only that was separated")
        return DecodedInput(self.name, samples, recording.rate, warnings)

    @property
    def path(self) -> Path | None:
        if isinstance(self.source, Clip):
            return self.source.path
        return self.source if isinstance(self.source, Path) else None


def get_input_ids(inputs: Iterable[Input]) -> frozenset[FileId]:
    return frozenset(get_file_id(item.path) for item in inputs if item.path and os.path.exists(item.path))  # noqa: PTH110


def _is_recording(path: Path) -> bool:
    """Named as one, so that a broken one is reported, or else one by its content; but no track of ours."""
    if path.suffix.lower() in SUFFIXES:
        return not is_track(path)
    try:
        with Recording(path):
            return True
    except DptsepError as error:
        return isinstance(error, DamagedAudioError)


def _count_references(list_path: Path) -> int | None:
    reference_paths = (list_path.with_name(f"spk{number}.scp") for number in count(1))
    reference_count = len(list(takewhile(Path.exists, reference_paths)))
    return reference_count if reference_count and list_path.name == "wav.scp" else None


def _expand_name(name: str, allow_commands: bool) -> Iterator[Input]:
    path = Path(name)
    if name == "-":
        yield Input(sys.stdin.buffer, "standard input", "stdin")
    elif path.suffix == ".scp" or is_data_directory(path):
        list_path = path / "wav.scp" if path.is_dir() else path
        reference_count = _count_references(list_path)
        is_multichannel = bool(reference_count) and has_multichannel_references(
            list_path.parent, allow_commands
        )
        for key, clip in read_scp(list_path, allow_commands).items():
            clip_name = clip.origin if clip.is_command else clip.entry
            yield Input(clip, clip_name, key, clip.start, clip.end, reference_count, is_multichannel)
    elif path.is_dir():
        for file in filter(_is_recording, find_files(path)):
            yield Input(file, str(file), str(file.relative_to(path).with_suffix("")))
    else:
        yield Input(path, name, path.stem)


def _normalize_stem(stem: str) -> str:
    """Equal for names that some file systems take for one."""
    return unicodedata.normalize("NFC", stem).casefold()


def _disambiguate_stems(inputs: list[Input]) -> list[Input]:
    """Inputs that share a stem get their extension after it, else their directory's name, else a number."""
    groups: dict[str, list[int]] = {}
    for index, item in enumerate(inputs):
        groups.setdefault(_normalize_stem(item.stem), []).append(index)
    taken, inputs = set(groups), list(inputs)
    for group in (group for group in groups.values() if len(group) > 1):
        paths = [(inputs[index].path or Path("stdin")).absolute() for index in group]
        extensions = [path.suffix[1:] for path in paths]
        qualifiers = (
            extensions
            if len(set(map(_normalize_stem, extensions))) == len(group)
            else [p.parent.name for p in paths]
        )
        for index, qualifier in zip(group, qualifiers):
            first = f"{inputs[index].stem}_{qualifier}"
            stem = next(
                s
                for s in chain([first], (f"{first}_{n}" for n in count(2)))
                if _normalize_stem(s) not in taken
            )
            taken.add(_normalize_stem(stem))
            inputs[index] = replace(inputs[index], stem=stem)
    return inputs


def collect_inputs(names: Iterable[str], allow_commands: bool = False) -> list[Input]:
    """Every recording that `names` stand for, each once."""
    inputs: dict[object, Input] = {}
    for name in names:
        if not (found := list(_expand_name(name, allow_commands))):
            raise DptsepError(f"{name}: holds no recordings")
        for item in found:
            inputs.setdefault((item.path.absolute() if item.path else item.name, item.stem), item)
    return _disambiguate_stems(list(inputs.values()))
