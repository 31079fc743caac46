"""Finding a system's output for each recording: its tracks, its speaker turns and its transcript."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dptsep.audio.blocks import fit_length
from dptsep.audio.finding import find_files
from dptsep.audio.reader import read_mono
from dptsep.audio.writer import FORMATS
from dptsep.data.corpora.tree import to_one_length
from dptsep.diarization.segments import PowerSegmenter
from dptsep.errors import DptsepError
from dptsep.scoring.annotations import Segment, has_times
from dptsep.scoring.matching import TRANSCRIPT_READERS, TURN_READERS, Entry, RecordingIndex, read_entries
from dptsep.scoring.references import Reference

DEFAULT_PATTERNS = tuple(f"{{id}}_s{{k}}.{extension}" for extension in FORMATS)
SEGMENTER_SAMPLE_RATE = 16000
LENGTH_TOLERANCE_SECONDS = 0.01  # by which a track may differ from its mixture, as after resampling


@dataclass(frozen=True)
class Hypothesis:
    """The output for one recording. Any part may be absent."""

    track_paths: Sequence[Path] = ()
    turns: list[Segment] | None = None
    transcript: list[Segment] | None = None

    def read_tracks(self, length: int, sample_rate: int) -> np.ndarray:
        """(tracks, length)"""
        tracks = [read_mono(path, sample_rate)[0] for path in self.track_paths]
        for path, track in zip(self.track_paths, tracks):
            if abs(len(track) - length) > LENGTH_TOLERANCE_SECONDS * sample_rate:
                raise DptsepError(
                    f"{path}: lasts {len(track) / sample_rate:.2f} s, "
                    f"but its mixture {length / sample_rate:.2f} s"
                )
        return np.stack([fit_length(track, length) for track in tracks])

    def detect_turns(self) -> list[Segment]:
        """The speaker turns, which without an RTTM are found from the power of the tracks."""
        if self.turns is not None:
            return self.turns
        signals = [read_mono(path, SEGMENTER_SAMPLE_RATE)[0] for path in self.track_paths]
        tracks = to_one_length(signals, "max")
        segmenter = PowerSegmenter(len(tracks), SEGMENTER_SAMPLE_RATE)
        segmenter.push(tracks, tracks.sum(0))
        return [Segment(start, end, str(index)) for start, end, index in segmenter.get_segments()]


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """A regular expression with the groups `id` and `k`, for a pattern such as `{id}_est{k}.wav`."""
    if "{id}" not in pattern or "{k}" not in pattern:
        raise DptsepError(f"--pattern {pattern!r} must contain {{id}} and {{k}}, as in '{{id}}_est{{k}}.wav'")
    expression = re.escape(pattern)
    for name, group in (("id", ".+"), ("k", "[0-9]+")):
        placeholder = re.escape(f"{{{name}}}")
        expression = expression.replace(placeholder, f"(?P<{name}>{group})", 1)
        expression = expression.replace(placeholder, f"(?P={name})")
    return re.compile(expression)


def _list_tracks(paths: Sequence[Path], root: Path, patterns: Sequence[str]) -> list[Entry[dict[int, Path]]]:
    """Each recording's tracks by number. Earlier patterns have priority."""
    tracks: dict[str, dict[int, Path]] = {}
    names = [path.relative_to(root).as_posix() for path in paths]
    for expression in map(compile_pattern, patterns):
        for path, name in zip(paths, names):
            if match := expression.fullmatch(name):
                tracks.setdefault(match["id"], {}).setdefault(int(match["k"]), path)
    return [Entry(name, numbered[min(numbered)], numbered) for name, numbered in tracks.items()]


def _order_tracks(tracks: dict[int, Path], reference: Reference, path_template: Path) -> list[Path]:
    """Numbers start at 0 or 1, and have no gap."""
    first = 0 if 0 in tracks else 1
    numbers = range(first, first + max(len(tracks), reference.min_track_count))
    if missing := [number for number in numbers if number not in tracks]:
        path = str(path_template).replace("{k}", str(missing[0])).replace("{id}", reference.id)
        raise DptsepError(f"{path}: this estimate is missing")
    return [tracks[number] for number in numbers]


def find_hypotheses(
    references: Sequence[Reference], output: Path, pattern: str | None, excluded: Collection[Path] = ()
) -> list[Hypothesis]:
    """One for each reference, from a directory or a single file. Annotations in `excluded` are skipped.

    If `output` has a kind of result for one recording, it must have it for all whose references can use it.
    """
    output.stat()
    root, paths = (output, find_files(output)) if output.is_dir() else (output.parent, [output])
    patterns = [pattern] if pattern else DEFAULT_PATTERNS
    index = RecordingIndex([reference.id for reference in references])
    tracks = index.match_entries(_list_tracks(paths, root, patterns))
    excluded = {path.resolve() for path in excluded}
    paths = [path for path in paths if path.resolve() not in excluded]
    turns, transcripts = (
        index.match_entries(read_entries(paths, root, readers, index))
        for readers in (TURN_READERS, TRANSCRIPT_READERS)
    )
    if not turns and any(map(has_times, transcripts.values())):
        turns = transcripts
    hypotheses = []
    for reference in references:
        for kind, expected, found in (
            ("speaker turns", reference.turns, turns),
            ("transcript", reference.transcript, transcripts),
        ):
            if expected is not None and found and reference.id not in found:
                raise DptsepError(f"{output}: has no {kind} for recording {reference.id!r}")
        numbered = tracks.get(reference.id, {})
        uses_tracks = reference.read_signals or (reference.turns is not None and not turns and tracks)
        needs_tracks = uses_tracks and (tracks or pattern or not (turns or transcripts))
        track_paths = (
            _order_tracks(numbered, reference, root / patterns[0]) if numbered or needs_tracks else []
        )
        hypotheses.append(Hypothesis(track_paths, turns.get(reference.id), transcripts.get(reference.id)))
    return hypotheses
