"""The diarization error rate, by pyannote.metrics, and cpWER, by meeteval."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from dptsep.errors import needs_extra
from dptsep.scoring.annotations import Segment
from dptsep.scoring.metrics import UndefinedMetricError

DER_METRICS = ("der", "miss", "false_alarm", "confusion")
COLLAR_SECONDS = 0.25  # ignored on each side of a reference boundary


def compute_der(
    hypothesis: Sequence[Segment], reference: Sequence[Segment], regions: Sequence[Segment] | None = None
) -> dict[str, float]:
    """`DER_METRICS` as fractions of `speech_seconds`, inside `regions` or else everywhere."""
    with needs_extra("score"):  # It takes a second to import, which only DER should cost.
        from pyannote import core
        from pyannote.metrics.diarization import DiarizationErrorRate

    def build_annotation(segments: Sequence[Segment]) -> Any:
        annotation = core.Annotation()
        for index, segment in enumerate(segments):
            annotation[core.Segment(segment.start, segment.end), index] = segment.speaker
        return annotation

    if regions is None:
        regions = [Segment(0, max((segment.end for segment in (*hypothesis, *reference)), default=0))]
    seconds = DiarizationErrorRate(collar=2 * COLLAR_SECONDS).compute_components(
        build_annotation(reference), build_annotation(hypothesis), build_annotation(regions).get_timeline()
    )
    if not (total := seconds["total"]):
        raise UndefinedMetricError("the reference has no scored speech")
    parts = [seconds[name] / total for name in ("missed detection", "false alarm", "confusion")]
    return dict(zip(DER_METRICS, (sum(parts), *parts))) | {"speech_seconds": total}


def normalize_text(text: str) -> str:
    """Lowercase, without tags such as `[noise]` and `<unk>`, and without punctuation around words."""
    text = unicodedata.normalize("NFKC", text).lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    punctuation = "".join(character for character in set(text) if unicodedata.category(character)[0] == "P")
    words = (word.strip(punctuation) for word in re.sub(r"\[.*?\]|<.*?>", " ", text).split())
    return " ".join(filter(None, words))


def _join_by_speaker(segments: Sequence[Segment]) -> dict[str, str]:
    texts: dict[str, list[str]] = {}
    for segment in sorted(segments, key=lambda segment: segment.start):
        texts.setdefault(segment.speaker, []).append(normalize_text(segment.text))
    return {speaker: " ".join(parts) for speaker, parts in texts.items()}


def compute_cpwer(hypothesis: Sequence[Segment], reference: Sequence[Segment]) -> dict[str, float]:
    """`cpwer` as a fraction of `word_count`."""
    with needs_extra("score"):
        from meeteval.wer import cp_word_error_rate

    reference_texts = _join_by_speaker(reference)
    if not "".join(reference_texts.values()).strip():
        raise UndefinedMetricError("the reference has no words")
    hypothesis_texts = _join_by_speaker(hypothesis) or {"": ""}
    result = cp_word_error_rate(
        reference_texts, hypothesis_texts, reference_sort=False, hypothesis_sort=False
    )
    return {"cpwer": result.errors / result.length, "word_count": result.length}
