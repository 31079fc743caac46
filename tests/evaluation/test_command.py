import json
from pathlib import Path

import numpy as np
import pytest

from dptsep.data.directory import write_directory
from tests.helpers import SPEECH, voices
from tests.scoring.fixtures import SAMPLE_RATE, format_rttm, write_file


@pytest.fixture
def evaluate(cli):
    def run_evaluation(kind, *arguments):
        result = cli("evaluate", kind, *arguments)
        assert result.code == 0, result.err
        write_file(f"{kind}.json", result.out)
        return json.loads(result.out)["groups"]

    return run_evaluation


def test_tables_are_generated_from_the_json(cli, evaluate):
    sources = voices(1, SAMPLE_RATE)
    for name, samples in zip(("pairs/s1", "pairs/s2", "noise"), (*sources, sources[0, ::-1])):
        write_file(f"{name}/a.wav", samples)
    write_file("sexes", "cori F\njohn M\nlinda F\n")
    write_file("call.wav", sources.ravel())
    write_file("call.rttm", format_rttm("call", (0, 1, "john"), (1, 2, "linda")))
    write_file("calls/scores.json", {"utterances": 2, "der": 0.2, "der_low": 0.1, "der_high": 0.3})

    conditions = evaluate("conditions", "pairs", "noise", "--oracle-count")["base, count given"]
    conversations = evaluate("conversations", SPEECH / "valid", "sexes", "--minutes", 0.1, "--count", 1)
    leads = evaluate("leads", "call.wav", "call.rttm")
    assert conditions["clean"] > 5

    names = ("calls/scores", "conditions", "conversations", "leads")
    lines = cli("evaluate", "tables", *(f"{name}.json" for name in names)).out.splitlines()
    assert "| calls | 2 | 20.0% (10.0% to 30.0%) |" in lines
    assert f"| at 8 kHz: SI-SNRi | {conditions['8khz']:.2f} |" in lines
    assert f"| call, linda | {leads['call, linda']['lead']:.1f} |" in lines
    ((label, values),) = conversations.items()
    assert any(line.startswith(f"| {label} | 1 | {values['on_track']:.1%} |") for line in lines)


def test_scores_are_grouped_by_sexes(cli, evaluate):
    write_file("sexes", "1 F\n2 m\n3 F\n")
    write_file("rows.csv", "utterance,si_snri\n1-0_2-0,10\n2-1_3-0,14\n1-1_3-1,7\n")
    expected = {"F + F": {"count": 1, "si_snri": 7}, "F + M": {"count": 2, "si_snri": 12}}
    assert evaluate("sexes", "rows.csv", "sexes") == expected
    write_file("sexes", "1 F\n")
    assert "no line for speaker '2'" in cli("evaluate", "sexes", "rows.csv", "sexes").err


class FakeWhisper:
    """Hears one of three texts, by the signal's constant level."""

    normalize = staticmethod(str.lower)

    def __init__(self, model):
        self.texts = {0: "invented words", 1: "one two", 2: "three four", 3: "one four"}

    def transcribe(self, samples):
        return self.texts[round(10 * np.median(samples))]


@pytest.mark.parametrize(("audio", "expected_cpwer"), [("sources", 0), ("mixtures", 0.5), ("out", 0.25)])
def test_word_error_rate(evaluate, monkeypatch, audio, expected_cpwer):
    monkeypatch.setattr("dptsep.evaluation.words.Whisper", FakeWhisper)
    levels = {"mix": 3, "a": 1, "b": 2, "out/1-0_2-0_s1": 2, "out/1-0_2-0_s2": 3, "out/1-0_2-0_s3": 0}
    for name, level in levels.items():
        write_file(f"{name}.wav", np.full(800, level / 10))
    write_directory(Path("data"), [("1-0_2-0", Path("mix.wav"), [Path("a.wav"), Path("b.wav")])])
    write_file("librispeech/1/1.trans.txt", "1-0 ONE TWO\n2-0 THREE FOUR\n")
    groups = evaluate("words", "data", "librispeech", audio)
    assert groups == {audio: {"count": 1, "word_count": 4, "cpwer": expected_cpwer}}
