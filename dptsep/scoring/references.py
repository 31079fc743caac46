"""Finding the references of each recording: its sources, its speaker turns and its transcript."""

import glob
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, takewhile
from pathlib import Path, PurePosixPath

import numpy as np

from dptsep.audio.finding import SUFFIXES, find_audio, find_files
from dptsep.audio.reader import Recording
from dptsep.data.corpora.custom import MIXTURE_KINDS
from dptsep.data.directory import Clip, Utterance, is_data_directory, read_directory
from dptsep.errors import DptsepError
from dptsep.scoring import matching
from dptsep.scoring.annotations import Segment, has_times, list_speakers
from dptsep.scoring.matching import RecordingIndex, get_relative_name, read_entries
from dptsep.scoring.metrics import UndefinedMetricError

MAX_CHANNEL_CORRELATION = 0.7  # Above it, two channels carry the same speech, as in ordinary stereo.

SignalReader = Callable[[], tuple[np.ndarray, np.ndarray, int]]
"""Returns the mixture (time,), its sources (sources, time) and their sample rate."""


@dataclass(frozen=True)
class Reference:
    """What is known about one recording. Any part may be absent."""

    id: str
    read_signals: SignalReader | None = None
    turns: list[Segment] | None = None
    regions: list[Segment] | None = None
    """The parts of the recording that DER covers; by default all of it."""
    transcript: list[Segment] | None = None
    min_track_count: int = 1

    @property
    def is_empty(self) -> bool:
        return self.read_signals is None and self.turns is None and self.transcript is None


def _read_channels(path: Path) -> tuple[np.ndarray, np.ndarray, int]:
    with Recording(path) as recording:
        sources = recording.read().T
    centered = sources - sources.sum(1, keepdims=True, dtype=np.float64) / max(sources.shape[1], 1)
    products = centered @ centered.T
    norms = np.sqrt(products.diagonal())
    if (np.abs(np.triu(products, 1)) > MAX_CHANNEL_CORRELATION * np.outer(norms, norms)).any():
        raise UndefinedMetricError("its channels carry the same speech")
    return sources.sum(0), sources, recording.rate


def _sum_sources(utterance: Utterance) -> tuple[np.ndarray, np.ndarray, int]:
    _, sources, sample_rate = utterance.read()
    return sources.sum(0), sources, sample_rate


def _list_tree(root: Path) -> dict[str, SignalReader]:
    """A tree of `s1`, `s2`, ... Without a directory of mixtures, each mixture is the sum of its sources."""
    directories = list(takewhile(Path.is_dir, (root / f"s{number}" for number in count(1))))
    mixture_directory = next((root / name for name in MIXTURE_KINDS if (root / name).is_dir()), None)
    tables = {
        directory: {get_relative_name(path, directory): path for path in find_audio(directory)}
        for directory in (mixture_directory or directories[0], *directories)
    }
    readers: dict[str, SignalReader] = {}
    for name in sorted({name for table in tables.values() for name in table}):
        if incomplete := [directory for directory, table in tables.items() if name not in table]:
            raise DptsepError(f"{incomplete[0]}: has no recording {name!r}")
        clips = [Clip(str(table[name]), str(table[name])) for table in tables.values()]
        utterance = Utterance(name, clips[0], tuple(clips[-len(directories) :]))
        readers[name] = utterance.read if mixture_directory else partial(_sum_sources, utterance)
    return readers


def _count_channels(path: Path) -> int:
    with Recording(path) as recording:
        return recording.channels


def _read_annotations(paths: Sequence[Path], root: Path, audio_ids: Sequence[str]) -> list[Reference]:
    """A reference without signals for each of `audio_ids`, and for each other annotated recording."""
    audio_index = RecordingIndex(audio_ids)
    turn_entries, region_entries, transcript_entries = (
        read_entries(paths, root, readers, audio_index)
        for readers in (matching.TURN_READERS, matching.REGION_READERS, matching.TRANSCRIPT_READERS)
    )
    # JSON without times may be mere metadata, so it adds a recording only if there is no other reference.
    entries = [entry for entry in turn_entries + transcript_entries if has_times(entry.value)]
    if not entries and not audio_ids:
        entries = transcript_entries
    other_ids = {PurePosixPath(entry.name).name for entry in entries if not audio_index.find_id(entry.name)}
    index = RecordingIndex(ids := [*audio_ids, *sorted(other_ids)])
    turns, regions, transcripts = map(index.match_entries, (turn_entries, region_entries, transcript_entries))
    for key, transcript in list(transcripts.items()):
        if has_times(transcript):
            turns.setdefault(key, transcript)
        elif key in turns and set(list_speakers(turns[key])).isdisjoint(list_speakers(transcript)):
            del transcripts[key]
    if region_entries and (unlisted := turns.keys() - regions.keys()):
        raise DptsepError(f"{region_entries[0].path}: no UEM has a line for recording {min(unlisted)!r}")
    return [Reference(key, None, turns.get(key), regions.get(key), transcripts.get(key)) for key in ids]


def _annotate(readers: dict[str, SignalReader], paths: Sequence[Path], root: Path) -> list[Reference]:
    references = _read_annotations(paths, root, list(readers))
    return [replace(item, read_signals=readers[item.id]) for item in references if item.id in readers]


def _read_data_directory(root: Path, allow_commands: bool) -> list[Reference]:
    utterances = read_directory(root, allow_commands)
    references = _annotate({item.id: item.read for item in utterances}, sorted(root.iterdir()), root)
    return [replace(item, min_track_count=min(len(utterances[0].sources), 2)) for item in references]


def _read_recordings(paths: Sequence[Path], root: Path) -> list[Reference]:
    """A recording's channels are its sources if it has several, and no more speakers than channels."""
    audio_paths: dict[str, Path] = {}
    for path in paths:
        name = get_relative_name(path, root)
        if path.suffix.lower() in SUFFIXES and audio_paths.setdefault(name, path) != path:
            raise DptsepError(f"{audio_paths[name]} and {path} both match recording {name!r}")
    references = []
    for reference in _read_annotations(paths, root, list(audio_paths)):
        audio_path = audio_paths.get(reference.id)
        if audio_path and _count_channels(audio_path) >= max(len(list_speakers(reference.turns or ())), 2):
            reference = replace(reference, read_signals=partial(_read_channels, audio_path))
        references.append(reference)
    return references


def find_references(location: Path, paths: Sequence[Path], allow_commands: bool = False) -> list[Reference]:
    """Of a data directory, a tree of sources, or recordings and annotations. `paths` are its files."""
    has_rttm = any(path.name.endswith("rttm") for path in paths)
    if is_data_directory(location) and ((location / "spk1.scp").exists() or not has_rttm):
        references = _read_data_directory(location, allow_commands)
    elif (location / "s1").is_dir():
        references = _annotate(_list_tree(location), paths, location)
    else:
        references = _read_recordings(paths, location if location.is_dir() else location.parent)
    if all(reference.is_empty for reference in references):
        raise DptsepError(
            f"{location}: no references; expected a data directory, directories s1, s2, ..., "
            "recordings with one speaker on each channel, or RTTM, STM or SegLST files"
        )
    return references


def list_reference_files(location: Path, output: Path) -> list[Path]:
    """The files under `location` but outside `output`; or the file `location` and those of its stem."""
    if location.is_dir():
        nested_output = output.resolve() if output.resolve() != location.resolve() else None
        return [path for path in find_files(location) if nested_output not in path.resolve().parents]
    location.stat()
    siblings = sorted(location.parent.glob(f"{glob.escape(location.stem)}.*"))
    sidecars = [
        path
        for path in siblings
        if path.stem == location.stem and path.suffix.lower() not in SUFFIXES and path != output
    ]
    return list(dict.fromkeys([location, *sidecars]))
