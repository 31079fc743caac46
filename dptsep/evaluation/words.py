"""Whisper's cpWER on LibriMix: on the mixtures, on their clean sources, or on separated tracks."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import soxr

from dptsep.data.directory import read_directory, read_table
from dptsep.errors import DptsepError, needs_extra
from dptsep.evaluation.results import Values
from dptsep.scoring.annotations import Segment
from dptsep.scoring.corpus import find_cases
from dptsep.scoring.error_rates import compute_cpwer

SAMPLE_RATE = 16000
MAX_SECONDS = 30
MAX_TOKENS = 128  # ends the output where Whisper falls into repeating itself


class Whisper:
    """English, with greedy decoding."""

    def __init__(self, model: str) -> None:
        with needs_extra("evaluate"):
            from transformers import pipeline

        self.pipeline: Any = pipeline("automatic-speech-recognition", model)

    def normalize(self, text: str) -> str:
        return self.pipeline.tokenizer.normalize(text)

    def transcribe(self, samples: np.ndarray) -> str:
        options = {"language": "en", "max_new_tokens": MAX_TOKENS, "num_beams": 1}
        return self.pipeline(samples[: MAX_SECONDS * SAMPLE_RATE], generate_kwargs=options)["text"]


def _read_signals(data_directory: Path, audio: str) -> Iterator[tuple[str, np.ndarray]]:
    """Each utterance's id, and the signals (n, time) that `audio` names."""
    if audio in ("mixtures", "sources"):
        for utterance in read_directory(data_directory):
            mixture, sources, _ = utterance.read(SAMPLE_RATE)
            yield utterance.id, sources if audio == "sources" else mixture[None]
    else:
        for reference, hypothesis in find_cases(data_directory, Path(audio)):
            assert reference.read_signals
            mixture, _, sample_rate = reference.read_signals()
            tracks = hypothesis.read_tracks(len(mixture), sample_rate)
            yield reference.id, soxr.resample(tracks.T, sample_rate, SAMPLE_RATE).T


def measure_words(whisper: Whisper, data_directory: Path, librispeech: Path, audio: str) -> Iterator[Values]:
    """`audio` is `mixtures`, `sources` or a directory of tracks. Silent tracks are not transcribed."""
    tables = map(read_table, librispeech.rglob("*.trans.txt"))
    transcripts = {key: line.entry for table in tables for key, line in table.items()}

    def build_segments(texts: list[str]) -> list[Segment]:
        return [Segment(0, 0, str(index), whisper.normalize(text)) for index, text in enumerate(texts)]

    for key, signals in _read_signals(data_directory, audio):
        if missing := [name for name in key.split("_") if name not in transcripts]:
            raise DptsepError(f"{librispeech}: no *.trans.txt has a line for {missing[0]!r}")
        expected = [transcripts[name] for name in key.split("_")]
        actual = [whisper.transcribe(signal) for signal in signals if signal.any()]
        if audio == "mixtures":
            actual *= len(expected)
        yield compute_cpwer(build_segments(actual), build_segments(expected))


def summarize_words(cases: list[Values]) -> Values:
    word_counts = [case["word_count"] for case in cases]
    cpwer = float(np.average([case["cpwer"] for case in cases], weights=word_counts))
    return {"count": len(cases), "word_count": sum(word_counts), "cpwer": cpwer}
