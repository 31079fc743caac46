"""From a separated recording to its transcript."""

import threading
from collections.abc import Iterator, Sequence
from itertools import batched, groupby
from typing import TYPE_CHECKING, Any

import torch

from dptsep.audio.reader import Source
from dptsep.errors import needs_extra
from dptsep.outputs.transcripts import Transcript, TranscriptSegment
from dptsep.separate.arrays import Audio
from dptsep.separate.first_pass import Progress, ignore_progress
from dptsep.separate.result import SeparationResult
from dptsep.separate.separator import Separator
from dptsep.transcription import DEFAULT_ASR_MODEL
from dptsep.transcription.chunks import Chunk, pack_chunks
from dptsep.utils.devices import select_device

if TYPE_CHECKING:
    from dptsep.transcription.whisper import Word

MAX_CHARACTERS, MIN_SENTENCE_CHARACTERS = 84, 30  # per segment: two lines of a subtitle
MIN_REMAINING_CHARACTERS = 16  # Fewer at the end of a turn get no segment of their own.
SENTENCE_ENDS = (".", "?", "!", "\N{IDEOGRAPHIC FULL STOP}")


def split_into_segments(chunk: Chunk, words: Sequence["Word"], speaker: str) -> Iterator[TranscriptSegment]:
    """Text never spans two turns, and a long turn is split, preferably after a sentence."""
    located = [(*chunk.locate(word.seconds), word.text) for word in words]
    for turn, turn_words in groupby(located, lambda item: item[0]):
        timed_words = [item[1:] for item in turn_words]
        start, text, remaining = turn.start, "", sum(len(word) for _, word in timed_words)
        for time, word in timed_words:
            is_sentence = len(text) > MIN_SENTENCE_CHARACTERS and text.endswith(SENTENCE_ENDS)
            is_full = len(text + word) > MAX_CHARACTERS and remaining > MIN_REMAINING_CHARACTERS
            if text.strip() and start < time < turn.end and (is_sentence or is_full):
                yield TranscriptSegment(round(start, 2), round(time, 2), speaker, " ".join(text.split()))
                start, text = time, ""
            text, remaining = text + word, remaining - len(word)
        if text.strip():
            yield TranscriptSegment(round(start, 2), round(turn.end, 2), speaker, " ".join(text.split()))


class Transcriber:
    """One loaded Whisper model. Threads can share it."""

    def __init__(self, asr_model: str = DEFAULT_ASR_MODEL, device: str | torch.device = "auto") -> None:
        with needs_extra("transcribe"):
            from dptsep.transcription.whisper import Whisper

        self.whisper, self.lock = Whisper(asr_model, select_device(device)), threading.Lock()
        self.batch_size = 16 if self.whisper.model.device.type == "cuda" else 4

    def transcribe(
        self,
        result: SeparationResult,
        language: str | None = None,
        report_progress: Progress = ignore_progress,
    ) -> Transcript:
        """Without `language`, it is detected once, on the longest chunks of speech."""
        language, whisper = language and self.whisper.parse_language(language), self.whisper
        chunks = sorted(pack_chunks(result), key=lambda chunk: -chunk.duration)
        segments: list[TranscriptSegment] = []
        done_seconds, total_seconds = 0.0, sum(chunk.duration for chunk in chunks)
        for batch in batched(chunks, self.batch_size):
            report_progress(done_seconds, total_seconds)
            durations = [chunk.duration for chunk in batch]
            with self.lock:
                encoded = whisper.encode([chunk.read(result) for chunk in batch])
                language = language or whisper.detect_language(encoded, durations)
                texts = whisper.decode(encoded, durations, language)
            for chunk, words in zip(batch, texts):
                segments += split_into_segments(
                    chunk, words, result.speaker_labels[chunk.segments[0].speaker]
                )
            done_seconds += sum(durations)
        return Transcript(language, sorted(segments))


def transcribe(
    audio: Audio | Source,
    sample_rate: int | None = None,
    *,
    language: str | None = None,
    asr_model: str = DEFAULT_ASR_MODEL,
    **options: Any,
) -> Transcript:
    """Load the default models, separate one recording, and transcribe each speaker.

    `audio`, `sample_rate` and `options` are those of `Separator.separate`.
    """
    transcriber = Transcriber(asr_model)
    result = Separator.from_pretrained().separate(audio, sample_rate, **options)
    with result.buffer:
        return transcriber.transcribe(result, language)
