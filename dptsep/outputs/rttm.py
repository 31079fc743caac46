"""Who spoke when, in NIST's RTTM format."""

from collections.abc import Sequence
from typing import TextIO

from dptsep.diarization.config import ActivityConfig
from dptsep.diarization.segments import Segment


def format_rttm(recording_name: str, segments: Sequence[Segment], labels: Sequence[str]) -> str:
    """RTTM's fields are split at spaces, so those in names become underscores."""
    recording_id, *labels = ("_".join(name.split()) or "_" for name in (recording_name, *labels))
    return "".join(
        f"SPEAKER {recording_id} 1 {start:.3f} {end - start:.3f} <NA> <NA> {labels[speaker]} <NA> <NA>\n"
        for start, end, speaker in segments
    )


class RttmAppender:
    """Writes each segment of a stream once, when it can no longer grow."""

    FINAL_SECONDS = ActivityConfig.max_pause_seconds + 0.25  # without speech after its end

    def __init__(self, file: TextIO, labels: Sequence[str]) -> None:
        self.file, self.labels, self.written_until = file, labels, -1.0

    def append(self, segments: Sequence[Segment], seconds: float) -> None:
        """`segments` are all those of the first `seconds`, which is infinite at the end of the stream."""
        final = [row for row in segments if self.written_until < row.end <= seconds - self.FINAL_SECONDS]
        self.file.write(format_rttm("stream", final, self.labels))
        self.file.flush()
        self.written_until = seconds - self.FINAL_SECONDS
