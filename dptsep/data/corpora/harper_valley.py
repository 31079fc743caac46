"""Gridspace and Stanford's Harper Valley calls, as two-channel recordings with STM transcripts."""

import json
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from dptsep.audio.reader import read_mono
from dptsep.data.corpora.tree import to_one_length
from dptsep.errors import DptsepError
from dptsep.utils.outputs import OutputSet
from dptsep.utils.parallel import parallel_map

SAMPLE_RATE = 8000
SAMPLES_PER_MS = SAMPLE_RATE // 1000
ROLES = ("agent", "caller")  # in channel order
MIN_TRANSCRIBED_ENERGY = 0.8  # A channel with a smaller fraction inside its segments is out of sync.

SPEAKER_IDS = {
    "train": {0, 1, 3, 4, 6, 8, 9, 10, 12, 17, 22, 23, 24, 28, 29, 33, 38, 40, 41, 44, 47, 51, 52, 57},
    "valid": {2, 5, 7, 11, 13, 16, 18, 19, 20, 21, 25, 26, 30, 32, 34, 36, 37, 43, 49, 54},
    "test": {15, 31, 35, 39, 42, 45, 46, 48, 50, 53, 55, 56, 58, 59, 60},
}

Segment = dict[str, Any]
"""An entry of a transcript. `start_ms` counts in the speaker's file, and `offset_ms` in the call."""


@dataclass(frozen=True)
class HarperValley:
    root: Path
    """A checkout of the corpus's repository."""

    def list_calls(self, split: str) -> list[str]:
        """The ids of the calls in which both speakers belong to `split`."""
        if not (paths := sorted((self.root / "data/metadata").glob("*.json"))):
            raise DptsepError(f"{self.root}: has no data/metadata/*.json; expected the corpus's repository")
        calls = {path.stem: json.loads(path.read_bytes()) for path in paths}
        return [
            call_id
            for call_id, metadata in calls.items()
            if {metadata[role]["speaker_id"] for role in ROLES} <= SPEAKER_IDS[split]
        ]

    def write_call(self, directory: Path, call_id: str) -> bool:
        """Write `<id>.flac` and `<id>.stm`. Returns False, and writes nothing, for a call out of sync."""
        segments = json.loads((self.root / f"data/transcript/{call_id}.json").read_bytes())
        channels = []
        for role in ROLES:
            signal, _ = read_mono(self.root / f"data/audio/{role}/{call_id}.wav", SAMPLE_RATE)
            role_segments = [segment for segment in segments if segment["speaker_role"] == role]
            if not is_synchronized(signal, role_segments):
                return False
            channels.append(align_to_call(signal, role_segments))
        samples = np.round(to_one_length(channels, "max").T * 2**15).astype(np.int16)
        soundfile.write(directory / f"{call_id}.flac", samples, SAMPLE_RATE)
        (directory / f"{call_id}.stm").write_text(format_stm(call_id, segments), encoding="utf-8")
        return True

    def write_split(self, split: str, directory: Path, jobs: int | None) -> tuple[int, int]:
        """Returns the numbers of calls written and dropped."""
        call_ids = self.list_calls(split)
        with OutputSet(directory, "harper_valley", overwrite=True).write() as staging:
            write_call = partial(self.write_call, staging)
            written_count = sum(parallel_map("aligning calls", write_call, call_ids, jobs))
        return written_count, len(call_ids) - written_count


def extract_words(segment: Segment) -> list[str]:
    """The transcriber's words, without tags such as `[noise]` and `<unk>`."""
    return re.sub(r"\[.*?\]|<.*?>", " ", segment["human_transcript"]).split()


def is_synchronized(signal: np.ndarray, segments: list[Segment]) -> bool:
    """Whether one speaker's `segments` have words, and cover most of the energy of `signal`."""
    is_transcribed = np.zeros(len(signal), bool)
    for segment in segments:
        start = max(segment["start_ms"], 0) * SAMPLES_PER_MS
        is_transcribed[start : start + segment["duration_ms"] * SAMPLES_PER_MS] = True
    energy = np.square(signal, dtype=np.float64)
    is_covered = energy[is_transcribed].sum() > MIN_TRANSCRIBED_ENERGY * energy.sum()
    return bool(is_covered) and any(map(extract_words, segments))


def align_to_call(signal: np.ndarray, segments: list[Segment]) -> np.ndarray:
    """Shift one speaker's file to the call's timeline: an agent's often starts 2 s after the caller's."""
    delay_ms = np.median([segment["offset_ms"] - segment["start_ms"] for segment in segments])
    delay = round(delay_ms * SAMPLES_PER_MS)
    return np.pad(signal, (delay, 0)) if delay >= 0 else signal[-delay:]


def format_stm(call_id: str, segments: list[Segment]) -> str:
    lines = []
    for segment in sorted(filter(extract_words, segments), key=lambda segment: segment["offset_ms"]):
        start, end = segment["offset_ms"] / 1000, (segment["offset_ms"] + segment["duration_ms"]) / 1000
        words = " ".join(extract_words(segment))
        lines.append(f"{call_id} 1 {segment['speaker_role']} {start:.3f} {end:.3f} {words}\n")
    return "".join(lines)
