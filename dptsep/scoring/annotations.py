"""Reading speaker turns (RTTM), scored regions (UEM) and transcripts (STM and JSON)."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from dptsep.errors import DptsepError
from dptsep.utils.files import read_text

MAX_ANNOTATION_BYTES = 256 * 2**20
IGNORED_RTTM_TYPES = frozenset(
    """A/P CB EDIT FILLER IP LEXEME NO_RT_METADATA NON-LEX NON-SPEECH NOSCORE SEGMENT SPKR-INFO SU
    """.split()  # noqa: SIM905
)


class Segment(NamedTuple):
    """Times are in seconds. In a transcript without times, both are 0."""

    start: float
    end: float
    speaker: str = ""
    text: str = ""


Annotations = dict[str, list[Segment]]
"""By recording id."""


def list_speakers(segments: Iterable[Segment]) -> list[str]:
    return sorted({segment.speaker for segment in segments})


def has_times(segments: Iterable[Segment]) -> bool:
    return any(segment.end > segment.start for segment in segments)


def _parse_seconds(value: Any, name: str) -> float:
    try:
        seconds = float(value)
    except (TypeError, ValueError):
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise ValueError(f"{name} ({value!r:.40}) must be a non-negative number of seconds, such as 1.25")
    return seconds


def _parse_span(start: Any, end: Any) -> tuple[float, float]:
    start, end = _parse_seconds(start, "start"), _parse_seconds(end, "end")
    if end < start:
        raise ValueError(f"end ({end:g}) must not be less than start ({start:g})")
    return start, end


def _read_lines(path: Path, parse_fields: Callable[[list[str]], tuple[str, Segment] | None]) -> Annotations:
    annotations: Annotations = {}
    for number, line in enumerate(read_text(path, MAX_ANNOTATION_BYTES).splitlines(), 1):
        if not (fields := line.split()) or fields[0].startswith((";", "#")):
            continue
        try:
            if entry := parse_fields(fields):
                annotations.setdefault(entry[0], []).append(entry[1])
        except ValueError as error:
            raise DptsepError(f"{path}:{number}: {error}") from None
    return annotations


def _parse_rttm_fields(fields: list[str]) -> tuple[str, Segment] | None:
    if fields[0].upper() in IGNORED_RTTM_TYPES:
        return None
    if fields[0].upper() != "SPEAKER" or not 8 <= len(fields) <= 10:
        raise ValueError("expected 'SPEAKER recording channel start duration <NA> <NA> speaker <NA> <NA>'")
    start, duration = _parse_seconds(fields[3], "start"), _parse_seconds(fields[4], "duration")
    return fields[1], Segment(start, start + duration, fields[7])


def _parse_uem_fields(fields: list[str]) -> tuple[str, Segment]:
    if len(fields) != 4:
        raise ValueError("expected 'recording channel start end'")
    return fields[0], Segment(*_parse_span(*fields[2:]))


def _parse_stm_fields(fields: list[str]) -> tuple[str, Segment] | None:
    if len(fields) < 5:
        raise ValueError("expected 'recording channel speaker start end words...'")
    recording, _, speaker, start, end, *words = fields
    text = " ".join(words)
    if speaker.lower() == "inter_segment_gap" or "ignore_time_segment_in_scoring" in text.lower():
        return None
    return recording, Segment(*_parse_span(start, end), speaker, text)


def read_rttm(path: Path) -> Annotations:
    """An empty file stands for a recording of its name in which nobody speaks."""
    return _read_lines(path, _parse_rttm_fields) or {path.stem: []}


def read_uem(path: Path) -> Annotations:
    return _read_lines(path, _parse_uem_fields)


def read_stm(path: Path) -> Annotations:
    return _read_lines(path, _parse_stm_fields) or {path.stem: []}


def _parse_json_segments(path: Path, entries: list[Any], keys: tuple[str, str, str]) -> Iterator[Segment]:
    """`keys` name the start, the end and the text."""
    start_key, end_key, text_key = keys
    for number, entry in enumerate(entries, 1):
        try:
            if not (isinstance(entry, dict) and "speaker" in entry and isinstance(entry.get(text_key), str)):
                raise ValueError(f"expected an object with 'speaker' and the string {text_key!r}")
            start = entry.get(start_key, 0)
            span = _parse_span(start, entry.get(end_key, start))
        except ValueError as error:
            raise DptsepError(f"{path}: segment {number}: {error}") from None
        yield Segment(*span, str(entry["speaker"]).strip(), entry[text_key])


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path, MAX_ANNOTATION_BYTES))
    except json.JSONDecodeError as error:
        raise DptsepError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from None


def read_json_transcript(path: Path) -> Annotations:
    """SegLST, the output of `dptsep transcribe`, or `{speaker: words}`. Other JSON gives no recording."""
    match read_json(path):
        case [{"words": _} | {"session_id": _}, *_] as entries:
            annotations: Annotations = {}
            segments = _parse_json_segments(path, list(entries), ("start_time", "end_time", "words"))
            for segment, entry in zip(segments, entries):
                annotations.setdefault(str(entry.get("session_id", path.stem)), []).append(segment)
            return annotations
        case {"segments": [{"text": _}, *_] | [] as entries}:
            return {path.stem: list(_parse_json_segments(path, list(entries), ("start", "end", "text")))}
        case dict(texts) if texts and all(isinstance(text, str) for text in texts.values()):
            return {path.stem: [Segment(0, 0, speaker, text) for speaker, text in texts.items()]}
    return {}
