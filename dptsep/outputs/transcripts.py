"""A transcript, and its file formats."""

import html
import json
from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import NamedTuple


class TranscriptSegment(NamedTuple):
    start: float
    end: float
    """In seconds."""
    speaker: str
    text: str


class Transcript(NamedTuple):
    language: str | None
    """None if it was not given and nobody spoke."""
    segments: list[TranscriptSegment]
    """By start time. Those of different speakers may overlap."""


def format_time(seconds: float, separator: str = ".") -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return (
        f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02}{separator}{milliseconds % 1000:03}"
    )


def format_srt(transcript: Transcript) -> str:
    return "".join(
        f"{number}\n{format_time(start, ',')} --> {format_time(end, ',')}\n{speaker}: {text}\n\n"
        for number, (start, end, speaker, text) in enumerate(transcript.segments, 1)
    )


def format_vtt(transcript: Transcript) -> str:
    escape = partial(html.escape, quote=False)
    return "WEBVTT\n\n" + "".join(
        f"{format_time(start)} --> {format_time(end)}\n<v {escape(speaker)}>{escape(text)}\n\n"
        for start, end, speaker, text in transcript.segments
    )


def format_json(transcript: Transcript) -> str:
    values = {"language": transcript.language, "segments": [row._asdict() for row in transcript.segments]}
    return json.dumps(values, ensure_ascii=False, indent=2) + "\n"


def format_text(transcript: Transcript) -> str:
    """A line for each run of one speaker."""
    runs = (list(run) for _, run in groupby(transcript.segments, lambda segment: segment.speaker))
    return "".join(
        f"[{format_time(run[0].start)[:-4]}] {run[0].speaker}: {' '.join(row.text for row in run)}\n"
        for run in runs
    )


TRANSCRIPT_FORMATS: dict[str, Callable[[Transcript], str]] = {
    "srt": format_srt,
    "vtt": format_vtt,
    "json": format_json,
    "txt": format_text,
}
