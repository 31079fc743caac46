import csv
import json
import os
from pathlib import Path

import meeteval
import numpy as np
import pytest
from pyannote.database.util import load_rttm, load_uem
from pyannote.metrics.diarization import DiarizationErrorRate

from dptsep.scoring.metrics import Scores
from dptsep.scoring.signals import SIGNAL_METRICS, score_signals
from dptsep.scoring.tables import format_csv
from tests.helpers import make_data, voices
from tests.scoring.fixtures import SAMPLE_RATE, degrade, format_rttm, write_file

REFERENCE_RTTM = format_rttm("call", (0, 4.5, "ann"), (5, 9.5, "bob"))
HYPOTHESIS_RTTM = format_rttm("call", (0, 3.25, "s1"), (5, 9.5, "s2"))  # It misses 1 s of 8.


@pytest.fixture
def score(cli):
    def run_score(*arguments):
        result = cli("score", *arguments, "--json", "--jobs", 1)
        assert result.code == 0, result.err
        return json.loads(result.out)

    return run_score


@pytest.fixture
def data_directory(cli, tmp_path):
    make_data(tmp_path / "data", 3, 1, SAMPLE_RATE)
    for index, sources in enumerate(np.split(voices(3, SAMPLE_RATE), 3, 1)):
        for number, track in enumerate(degrade(sources) * (index != 1), 1):
            write_file(f"out/u{index}_s{number}.wav", track)


@pytest.fixture
def rttm_files(cli):
    write_file("ref/call.rttm", REFERENCE_RTTM)
    write_file("out/call.rttm", HYPOTHESIS_RTTM)


def test_json_csv_and_table_agree(cli, data_directory):
    result = cli("score", "data", "out", "--json", "--csv", "rows.csv", "--jobs", 2)
    means, rows = json.loads(result.out), list(csv.DictReader(Path("rows.csv").read_text().splitlines()))
    assert "no PESQ for 1 of 3: u1 (a track is silent)" in result.err
    assert (means["utterances"], means["pesq_unscored"], means["der"]) == (3, 1, None)
    assert means["speaker_count_error"] == pytest.approx(2 / 3)
    for name in SIGNAL_METRICS:
        assert means[name] == pytest.approx(
            np.mean([float(row[name]) for row in rows if row[name]]), abs=1e-5
        )
    table = [line.split() for line in cli("score", "data", "out", "--jobs", 1).out.splitlines()]
    assert [row[0] for row in table[1:5]] == ["u0", "u1", "u2", "mean"]
    assert float(table[4][2]) == pytest.approx(means["si_snri"], abs=0.01)


def test_missing_or_short_track_is_an_error(cli, data_directory):
    write_file("out/u0_s2.wav", np.zeros(80))
    assert "u0_s2.wav: lasts 0.01 s" in cli("score", "data", "out", "--jobs", 1).err
    Path("out/u2_s2.wav").unlink()
    result = cli("score", "data", "out")
    assert (result.code, result.out) == (1, "") and "u2_s2.wav: this estimate is missing" in result.err


@pytest.mark.parametrize(
    ("layout", "track_name", "pattern"),
    [
        ("channels", "out/a b_s{k}.flac", None),
        ("channels", "ref/separated/a b_s{k}.wav", None),
        ("tree", "out/a b_est{j}.wav", "{id}_est{k}.wav"),
        ("tree without mixtures", "out/spk{k}/a b.wav", "spk{k}/{id}.wav"),
    ],
)
def test_every_layout_gives_the_same_scores(score, layout, track_name, pattern):
    sources = voices(1, SAMPLE_RATE) / 2
    tracks = np.vstack([degrade(sources)[::-1], np.zeros((1, SAMPLE_RATE))])
    files = {"channels": {"a b.flac": sources.T}}
    files["tree without mixtures"] = {"s1/a b.wav": sources[0], "s2/a b.wav": sources[1]}
    files["tree"] = files["tree without mixtures"] | {"mix/a b.wav": sources.sum(0)}
    for name, samples in files[layout].items():
        write_file(f"ref/{name}", samples)
    for index, track in enumerate(tracks):
        write_file(track_name.format(j=index, k=index + 1), track)
    output = "out" if track_name.startswith("out") else "ref/separated"
    summary = score("ref", output, *(["--pattern", pattern] if pattern else []))
    expected = score_signals(tracks, sources, sources.sum(0), SAMPLE_RATE).values
    assert {name: summary[name] for name in expected} == pytest.approx(expected, abs=0.02)
    assert (summary["utterances"], summary["speaker_count_error"]) == (1, 0)


def test_source_without_a_track_scores_as_silence(score):
    sources = voices(1, SAMPLE_RATE)
    write_file("call.wav", sources.T)
    write_file("out/call_s1.wav", sources[1] + 0.1 * sources[0])
    summary = score("call.wav", "out")
    level_db = 10 * np.log10(np.square(sources[1]).sum() / np.square(0.1 * sources[0]).sum())
    assert summary["si_snr"] == pytest.approx((level_db - 80) / 2, abs=0.1)
    assert summary["speaker_count_error"] == 1


def test_tracks_that_are_the_channels_get_a_warning(cli):
    sources = voices(1, SAMPLE_RATE)
    write_file("call.wav", sources.T)
    for number, source in enumerate(sources, 1):
        write_file(f"out/call_s{number}.wav", source)
    assert "separate them with --channel mix" in cli("score", "call.wav", "out").err


def test_ordinary_stereo_is_not_taken_for_two_speakers(cli, rttm_files):
    mixture = voices(1, SAMPLE_RATE).mean(0)
    write_file("ref/call.wav", np.stack([mixture, mixture / 2], 1))
    write_file("out/call_s1.wav", mixture)
    result = cli("score", "ref", "out", "--json")
    assert "its channels carry the same speech" in result.err
    assert (json.loads(result.out)["si_snr"], json.loads(result.out)["der"]) == (None, 1 / 8)


@pytest.mark.filterwarnings("ignore:'uem' was approximated")
@pytest.mark.parametrize("has_uem", [False, True])
def test_der_agrees_with_pyannote(score, has_uem):
    rng = np.random.default_rng(0)

    def draw_rttm(recording, turn_count, speaker_count):
        starts = rng.uniform(0, 60, turn_count)
        turns = [(start, start + rng.uniform(1, 6), f"p{rng.integers(speaker_count)}") for start in starts]
        return format_rttm(recording, *turns)

    write_file("ref/all.rttm", draw_rttm("a", 20, 2) + draw_rttm("b", 8, 3))
    write_file("out/a.rttm", draw_rttm("a", 20, 4))
    write_file("out/b.rttm", draw_rttm("b", 10, 2))
    if has_uem:
        write_file("ref/all.uem", "a 1 5 20\na 1 30 50\nb 1 0 40\n")
    metric, regions = DiarizationErrorRate(collar=0.5), load_uem("ref/all.uem") if has_uem else {}
    for key, reference in load_rttm("ref/all.rttm").items():
        metric(reference, load_rttm(f"out/{key}.rttm")[key], uem=regions.get(key))
    parts = [metric[name] / metric["total"] for name in ("missed detection", "false alarm", "confusion")]
    summary = score("ref/all.rttm", "out")
    actual = [summary[name] for name in ("der", "miss", "false_alarm", "confusion")]
    assert actual == pytest.approx([abs(metric), *parts])
    assert summary["speaker_count_error"] == 1.5


@pytest.mark.parametrize("extension", ["stm", "json"])
def test_cpwer_agrees_with_meeteval(score, extension):
    rng = np.random.default_rng(0)

    def draw_segments(recording, segment_count, speaker_count):
        return [
            {"session_id": recording, "speaker": f"p{rng.integers(speaker_count)}"}
            | {"start_time": start, "end_time": start + 1, "words": " ".join(rng.choice(list("abc"), 4))}
            for start in rng.permutation(segment_count).tolist()
        ]

    reference = meeteval.io.SegLST(draw_segments("a", 12, 2) + draw_segments("b", 5, 3))
    hypotheses = {"a": draw_segments("a", 10, 3), "b": draw_segments("b", 6, 1)}
    write_file(
        f"ref.{extension}", meeteval.io.STM.new(reference).dumps() if extension == "stm" else [*reference]
    )
    for key, segments in hypotheses.items():
        entries = [
            {"start": item["start_time"], "end": item["end_time"], "speaker": item["speaker"]}
            | {"text": f" {item['words'].capitalize()}. [noise]"}
            for item in segments
        ]
        write_file(f"out/{key}.json", {"language": "en", "segments": entries})
    write_file("out/scores.json", {"si_snr": 1.0})
    expected = meeteval.wer.cpwer(reference, meeteval.io.SegLST(hypotheses["a"] + hypotheses["b"]))
    assert score(f"ref.{extension}", "out")["cpwer"] == pytest.approx(sum(expected.values()).error_rate)


def test_transcript_by_speaker_and_empty_hypothesis(score, rttm_files):
    write_file("ref/call.json", {"ann": "it's fine", "bob": "thank you"})
    write_file("out/call.stm", ";; comment\ncall 1 s1 0 1 <o,f0,male> It\u2019s \u201cfine\u201d!\n")
    assert score("ref", "out")["cpwer"] == 0.5
    write_file("out/call.stm", "")
    write_file("out/call.rttm", "")
    summary = score("ref", "out")
    assert [summary[name] for name in ("cpwer", "miss", "speaker_count_error")] == [1, 1, 2]


def test_der_without_an_rttm_is_from_the_tracks(cli):
    write_file("ref/call.rttm", REFERENCE_RTTM)
    time = np.arange(10 * SAMPLE_RATE) / SAMPLE_RATE
    for number, is_active in enumerate((time < 3.25, (time > 5) & (time < 9.5), time < 0), 1):
        write_file(f"out/call_s{number}.wav", 0.1 * np.sin(1000 * time) * is_active)
    result = cli("score", "ref", "out", "--json")
    summary = json.loads(result.out)
    assert "DER is from the power of the tracks" in result.err
    assert (summary["der"], summary["speaker_count_error"]) == (pytest.approx(1 / 8, abs=0.005), 0)


def test_rttm_as_saved_on_windows(score, rttm_files):
    text = ";; comment\n\nSPKR-INFO call 1 <NA> <NA> <NA> unknown ann <NA> <NA>\n" + REFERENCE_RTTM
    write_file("ref/call.rttm", "\ufeff" + text.replace(" ", "\t").replace("\n", "\r\n"))
    assert score("ref", "out")["der"] == 1 / 8


def test_sidecar_belongs_to_the_recording_of_its_name(score, rttm_files):
    write_file("ref/audio/call.wav", np.zeros(100))
    write_file("ref/call.rttm", REFERENCE_RTTM.replace("call", "waveform"))
    summary = score("ref", "out")
    assert (summary["utterances"], summary["der"]) == (1, 1 / 8)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("ref/call.rttm", "SPEAKER call 1 0,5 2 <NA> <NA> ann\n", "call.rttm:1: start ('0,5') must be"),
        ("ref/call.rttm", "\ncall 0 2 ann\n", "call.rttm:2: expected 'SPEAKER recording"),
        ("ref/call.stm", "call 1 ann 3 1.2 hello\n", "end (1.2) must not be less than start (3)"),
        ("ref/call.json", [{"words": "hello"}], "call.json: segment 1: expected an object with 'speaker'"),
        ("ref/call.json", [{"session_id": "call", "speaker": "ann"}], "and the string 'words'"),
        ("ref/call.json", "[{", "call.json:1: not valid JSON"),
        ("ref/other.rttm", format_rttm("other", (0, 1, "ann")), "no speaker turns for recording 'other'"),
        ("ref/copy.rttm", format_rttm("call", (0, 1, "ann")), "both match recording 'call'"),
        ("ref/all.uem", "other 1 0 9\n", "no UEM has a line for recording 'call'"),
        ("ref/call.rttm", "", "ref: no references"),
    ],
)
def test_bad_reference_gets_one_line(cli, rttm_files, name, content, message):
    write_file(name, content)
    result = cli("score", "ref", "out")
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1) and message in result.err


def test_reference_is_not_scored_against_itself(cli, rttm_files):
    assert "ref: has no RTTM" in cli("score", "ref", "ref").err


def test_csv_replaces_only_its_own_file(cli, rttm_files):
    result = cli("score", "ref", "out", "--csv", "ref/call.rttm")
    assert (result.code, result.out) == (1, "") and Path("ref/call.rttm").read_text() == REFERENCE_RTTM
    write_file("rows.csv", "utterance,si_snr,si_snri,sdr,sdri,pesq,stoi,estoi,unscored\r\n")  # of release 0.1
    for _ in range(2):
        assert cli("score", "ref", "out", "--csv", "rows.csv").code == 0
    assert "call,0.125000" in Path("rows.csv").read_text()


def test_report_does_not_replace_a_foreign_page(cli, rttm_files):
    assert cli("score", "ref", "out", "--report").code == 0
    assert "<td>12.5%" in Path("out/scores.html").read_text()
    write_file("out/scores.html", "notes")
    assert cli("score", "ref", "out", "--report").code == 1
    assert Path("out/scores.html").read_text() == "notes"


def test_csv_is_written_to_a_fifo_and_to_stdout(cli, rttm_files):
    assert "call,0.125000" in cli("score", "ref", "out", "--csv", "/dev/stdout").out
    os.mkfifo("fifo")
    with os.fdopen(os.open("fifo", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert cli("score", "ref", "out", "--csv", "fifo").code == 0
        assert "call,0.125000" in reader.read() and Path("fifo").is_fifo()


def test_csv_id_is_not_a_formula():
    assert format_csv({"=1+1": Scores()}).splitlines()[1].startswith("'=1+1,")
