import json
import re
from pathlib import Path

import jiwer
import numpy as np
import pytest
import soundfile

from dptsep.audio.buffer import SampleBuffer
from dptsep.audio.reader import read_mono
from dptsep.diarization.segments import Segment
from dptsep.outputs.transcripts import TRANSCRIPT_FORMATS, Transcript, TranscriptSegment
from dptsep.separate.result import SeparationResult
from dptsep.transcription.chunks import Chunk, pack_chunks
from dptsep.transcription.transcriber import Transcriber, split_into_segments
from dptsep.transcription.whisper import Word, align_tokens
from tests.helpers import ROOT, SPEECH

SENTENCES = (ROOT / "egs/mini/sentences.txt").read_text().splitlines()


def build_result(tracks, segments, sample_rate=16000):
    buffer = SampleBuffer(len(tracks))
    buffer.append(tracks)
    return SeparationResult(sample_rate, ["s1", "s2"], segments, np.zeros((2, 1)), [1, 1], [], buffer)


def read_sentence(name, index):
    return read_mono(SPEECH / f"test/{name}/{name}0{index}.opus", 16000)[0]


def compute_error_rate(text, candidates):
    words = [" ".join(re.findall(r"\w+", line.lower())) for line in (text, *candidates)]
    return min(jiwer.wer(reference, words[0]) for reference in words[1:])


def test_chunks_follow_the_speech_and_not_the_duration():
    segments = [Segment(60.0 * k, 60.0 * k + 2, k % 2) for k in range(60)]
    chunks = pack_chunks(build_result(np.zeros((2, 1), np.float32), segments))
    assert [len(chunk.segments) for chunk in chunks] == [11, 11, 8] * 2
    assert chunks[3].locate(2.5 + 0.25 + 1) == (segments[3], 181)
    assert chunks[3].locate(2.5) == (segments[3], 180)


def test_long_turn_is_split_at_a_pause():
    tracks = np.random.default_rng(0).normal(size=(2, 40 * 8000)).astype(np.float32)
    tracks[1, 23 * 8000 : 23 * 8000 + 2400] = 0
    result = build_result(tracks, [Segment(0, 40, 1)], 8000)
    first, second = pack_chunks(result)
    assert (first.segments, second.segments) == ([Segment(0, 23.1, 1)], [Segment(23.1, 40, 1)])
    assert (
        len(second.read(result)) == pytest.approx(17.4 * 16000, abs=2) and not first.read(result)[:3000].any()
    )


def test_tokens_align_monotonically():
    attention = np.array([[0, 9, 0, 0, 0], [8, 0, 0, 3, 0], [0, 0, 1, 0, 5.0]])
    assert align_tokens(attention).tolist() == [1, 3, 4] and not len(align_tokens(attention[:0]))


def test_text_is_split_at_turns_and_after_sentences():
    chunk = Chunk()
    for segment in (Segment(10, 16, 0), Segment(30, 31, 0)):
        chunk.append(segment)
    words = [Word(" " + "long" * 8 + ".", 0.3), Word(" Next", 3.25), Word(" one.", 4), Word(" Yes.", 6.9)]
    assert list(split_into_segments(chunk, words, "Ann")) == [
        (10, 13, "Ann", "long" * 8 + "."),
        (13, 16, "Ann", "Next one."),
        (30, 31, "Ann", "Yes."),
    ]


def test_formats():
    rows = [(0.5, 3661.25, "A&B", "<b>é"), (2, 3, "A&B", "more"), (2.5, 4, "s2", "-->")]
    transcript = Transcript("fr", [TranscriptSegment(*row) for row in rows])
    texts = {name: format_transcript(transcript) for name, format_transcript in TRANSCRIPT_FORMATS.items()}
    assert texts["srt"].startswith("1\n00:00:00,500 --> 01:01:01,250\nA&B: <b>é\n\n2\n")
    assert texts["vtt"].startswith("WEBVTT\n\n00:00:00.500 --> 01:01:01.250\n<v A&amp;B>&lt;b&gt;é\n\n")
    assert texts["txt"] == "[00:00:00] A&B: <b>é more\n[00:00:02] s2: -->\n"
    assert json.loads(texts["json"])["segments"][2] == {
        "start": 2.5,
        "end": 4,
        "speaker": "s2",
        "text": "-->",
    }


def test_words_return_to_their_own_turns(asr_model):
    tracks, segments = np.zeros((2, 90 * 16000), np.float32), []
    for start, name, index, speaker in ((1, "john", 0, 0), (3, "linda", 0, 1), (70, "john", 1, 0)):
        sentence = read_sentence(name, index) * (0.01 if speaker else 1)
        tracks[speaker, start * 16000 :][: len(sentence)] = sentence
        segments.append(Segment(start, start + len(sentence) / 16000, speaker))
    transcriber = Transcriber(asr_model, "cpu")
    transcript = transcriber.transcribe(build_result(tracks, segments))
    assert transcript.language == "en" and transcript.segments == sorted(transcript.segments)
    for start, end, speaker in segments:
        own = [
            row
            for row in transcript.segments
            if row.speaker == f"s{speaker + 1}" and start <= row.start < end
        ]
        assert compute_error_rate(" ".join(row.text for row in own), SENTENCES) < 0.2
    assert transcriber.transcribe(build_result(tracks, [])) == (None, [])


def test_command_transcribes_overlapping_speakers(cli, asr_model):
    sentences = [read_sentence(name, 0) for name in ("john", "linda")]
    mixture = sum(np.pad(x, (32000 * k, 160000 - 32000 * k - len(x))) for k, x in enumerate(sentences))
    soundfile.write("mix.wav", mixture / 2, 16000)
    command = [
        "transcribe",
        "mix.wav",
        "--asr-model",
        asr_model,
        "--format",
        "json,srt",
        "--language",
        "English",
    ]
    assert cli(*command).out.split() == ["separated/mix.json", "separated/mix.srt"]
    segments = json.loads(Path("separated/mix.json").read_text())["segments"]
    for speaker in ("s1", "s2"):
        assert (
            compute_error_rate(" ".join(s["text"] for s in segments if s["speaker"] == speaker), SENTENCES)
            < 0.35
        )

    assert "already exists" in cli(*command).err
    assert json.loads(cli(*command, "--skip-existing", "--json").out)["status"] == "skipped"
    soundfile.write("mix.wav", mixture[::-1] / 2, 16000)
    assert "not known to be from this input" in cli(*command, "--skip-existing").err
    assert "unknown language 'Elvish'" in cli(*command, "--language", "Elvish").err
    assert "unknown format 'doc'" in cli(*command, "--format", "doc").err
