"""The bundled models on conversations that are built from three voices."""

import gc
import json
import tracemalloc

import numpy as np
import pytest
import soundfile
from pyannote.core import Annotation, Segment, Timeline
from pyannote.database.util import load_rttm
from pyannote.metrics.diarization import DiarizationErrorRate

from dptsep import Separator
from dptsep.outputs.rttm import format_rttm
from tests.audio.test_streams import mux
from tests.helpers import agreement, voices

RATE = 16000
NAMES = ("john", "linda", "cori")
THREE_SPEAKERS = [(0, 0, 4), (1, 3, 8), (2, 8.5, 13), (0, 15, 18), (2, 17.5, 21)]


def build_sources(turns):
    """`turns` are (speaker, start, end), in seconds."""
    speech = voices(max(end for *_, end in turns), names=NAMES[: 1 + max(turn[0] for turn in turns)])
    sources = np.zeros_like(speech)
    for speaker, start, end in turns:
        span = slice(round(start * RATE), round(end * RATE))
        sources[speaker, span] = speech[speaker, span]
    return sources


def get_turn_tracks(tracks, sources, turns):
    """The index of the track that has most of each turn."""
    spans = [(speaker, slice(round(start * RATE), round(end * RATE))) for speaker, start, end in turns]
    return [int((tracks[:, span] @ sources[speaker, span]).argmax()) for speaker, span in spans]


def sum_speech_seconds(segments, start, end):
    return sum(max(min(segment.end, end) - max(segment.start, start), 0) for segment in segments)


def test_three_speakers_are_counted_and_keep_their_tracks(base, tmp_path):
    sources, expected = build_sources(THREE_SPEAKERS), Annotation()
    result = base.separate(sources.sum(0), RATE)
    assert result.speaker_labels == ["s1", "s2", "s3"]
    assert get_turn_tracks(result.tracks, sources, THREE_SPEAKERS) == [0, 1, 2, 0, 2]
    assert np.linalg.norm(result.embeddings, axis=1) == pytest.approx([1, 1, 1], abs=1e-5)

    for speaker, start, end in THREE_SPEAKERS:
        expected[Segment(start, end), speaker] = speaker
    (tmp_path / "a.rttm").write_text(format_rttm("a talk", result.segments, result.speaker_labels))
    actual = load_rttm(tmp_path / "a.rttm")["a_talk"]
    assert DiarizationErrorRate(collar=0.25)(expected, actual, uem=Timeline([Segment(0, 21)])) < 0.1


def test_stream_keeps_three_speakers_on_their_tracks(base):
    sources, stream = build_sources(THREE_SPEAKERS), base.stream(RATE, speakers=3)
    first, second, third, *later = get_turn_tracks(stream.flush(sources.sum(0)), sources, THREE_SPEAKERS)
    assert {first, second, third} == {0, 1, 2} and later == [first, third]
    assert sum_speech_seconds(stream.segments, 13.2, 14.8) == 0 < sum_speech_seconds(stream.segments, 15, 21)


@pytest.mark.parametrize("name", NAMES)
def test_lone_voice_leaves_the_second_track_silent(base, name):
    result = base.separate(voices(5.9, names=[name])[0], RATE)
    assert result.speaker_count == 1 and len(result.tracks) == 2 and not result.tracks[1].any()


def test_speaker_who_moves_keeps_one_track(base):
    speech = voices(11)[0]
    response = np.random.default_rng(0).normal(0, 0.01, 4000) * np.exp(-np.arange(4000) / 900)
    response[0] = 0.25
    speech[5 * RATE :] = np.convolve(speech[5 * RATE :], response)[: 6 * RATE]
    assert base.separate(speech, RATE).speaker_count == 1


def test_backchannels_go_to_their_speaker(base):
    turns = [(1, start, start + 0.4) for start in (1.6, 4.1, 6.5, 8.3, 10.1)]
    sources = build_sources([(0, 0, 11), *turns])
    assert get_turn_tracks(base(sources.sum(0), RATE), sources, turns) == [1] * 5


def test_quiet_speaker_is_in_the_segments(base):
    sources = build_sources([(0, 0, 5), (1, 5.5, 11)])
    sources[1] *= 10 ** (-30 / 20)
    segments = base.separate(sources.sum(0), RATE).segments
    assert sum_speech_seconds([segment for segment in segments if segment.speaker == 1], 5.5, 11) > 4.5


def synthesize_music(seconds):
    """Chords of decaying notes with harmonics."""
    times, rng = np.arange(RATE // 2) / RATE, np.random.default_rng(0)
    pitches = 220 * 2 ** (rng.choice([0, 3, 5, 7, 10, 12, 15], (2 * seconds, 3, 1, 1)) / 12)
    harmonics = np.arange(1, 6)[:, None]
    notes = np.sin(2 * np.pi * pitches * harmonics * times) / harmonics**1.5 * np.exp(-4 * times)
    return 0.05 * notes.sum((1, 2)).ravel()


def synthesize_ringing(seconds):
    times = np.arange(seconds * RATE) / RATE
    return 0.05 * (np.sin(2 * np.pi * 440 * times) + np.sin(2 * np.pi * 480 * times)) * (times % 3 < 2)


@pytest.mark.parametrize("synthesize", [synthesize_music, synthesize_ringing])
def test_hold_sound_is_neither_speech_nor_a_speaker(base, synthesize):
    turns = [(0, 0, 3), (1, 3.3, 5.5), (1, 11.5, 13.5), (0, 13.8, 16)]
    sources = build_sources(turns)
    mixture = sources.sum(0)
    mixture[6 * RATE : 11 * RATE] = synthesize(5)
    result = base.separate(mixture, RATE)
    assert sum_speech_seconds(result.segments, 6, 11) == 0 and result.speaker_count == 2
    assert get_turn_tracks(result.tracks, sources, turns) == [0, 1, 1, 0]


def test_call_channels_are_used_as_they_are(base):
    sources = build_sources([(1, 0, 2), (0, 1.5, 4)])
    result = base.separate(sources, RATE, residual=True)
    assert result.speaker_labels == ["s1", "s2", "residual"] and result.speaker_count == 2
    np.testing.assert_array_equal(result.tracks, [sources[1], sources[0], 0 * sources[0]])
    assert agreement(base(sources, RATE, channel="mix").sum(0), sources.mean(0)) > 10
    assert len(base(sources, RATE, speakers=3)) == 3


def test_channel_without_speech_is_no_speaker(base):
    sources = voices(3)
    hum = 0.02 * np.sin(np.arange(3 * RATE) * 2 * np.pi * 2000 / RATE)
    tracks = base(np.stack([sources.sum(0), hum]), RATE)
    assert (np.corrcoef(tracks, sources)[:2, 2:].max(0) > 0.8).all()
    result = base.separate(np.vstack([build_sources([(0, 0, 2), (1, 1.5, 3)]), hum]), RATE)
    assert len(result.tracks) == 2 and result.warnings[0].startswith("channel 3 has no speech")


def test_each_audio_stream_gives_a_track(cli, tmp_path):
    sources = build_sources([(0, 0, 2), (1, 1.5, 4)])
    streams = [(RATE, [(0, source)]) for source in sources]
    (tmp_path / "call.mkv").write_bytes(mux("matroska", "pcm_f32le", streams))
    record = json.loads(cli("separate", "call.mkv", "--json").out)
    assert agreement([soundfile.read(path)[0] for path in record["outputs"]], sources) > 100
    assert [speaker["label"] for speaker in record["speakers"]] == ["s1", "s2"]


def test_live_model_is_unaffected_by_digital_silence():
    live, mixture = Separator.from_pretrained("live"), voices(2).sum(0)
    tracks = live(np.pad(mixture, (10 * RATE, 0)), RATE)
    assert not tracks[:, : 9 * RATE].any()
    assert agreement(tracks[:, 10 * RATE :], live(mixture, RATE)) > 15


def measure_peak_memory(function):
    gc.collect()
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_does_not_depend_on_duration(small, tmp_path):
    separator, peaks = Separator.from_pretrained(small), []
    block = np.pad(voices(1, 22050).sum(0), (0, 29 * 22050))
    for block_count in (2, 5):
        soundfile.write(path := tmp_path / f"{block_count}.flac", np.tile(block, block_count), 22050)
        peaks.append(measure_peak_memory(lambda path=path: separator.separate_file(path, tmp_path)))
    assert peaks[1] < 1.2 * peaks[0]


def test_stream_memory_does_not_depend_on_duration(small):
    block = np.pad(voices(1, 22050).sum(0), (0, 29 * 22050))

    def run_stream(block_count):
        stream = Separator.from_pretrained(small).stream(22050)
        for _ in range(block_count):
            stream.push(block)

    assert measure_peak_memory(lambda: run_stream(5)) < 1.1 * measure_peak_memory(lambda: run_stream(2))
