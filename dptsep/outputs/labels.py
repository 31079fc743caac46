"""Who spoke when, as a label track of Audacity."""

from collections.abc import Sequence

from dptsep.diarization.segments import Segment

LABELS_SUFFIX = "labels.txt"


def format_labels(segments: Sequence[Segment], labels: Sequence[str]) -> str:
    return "".join(f"{start:.3f}\t{end:.3f}\t{labels[speaker]}\n" for start, end, speaker in segments)
