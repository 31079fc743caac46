import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from dptsep import DptsepError
from dptsep.audio.reader import read_mono
from dptsep.diarization.enrollment import find_conflicts, match_exclusively
from tests.helpers import SPEECH, agreement, voices


def get_sample(name):
    return SPEECH / f"valid/{name}/{name}04.opus"


@pytest.fixture
def turns(tmp_path):
    """John, then Linda, as `talk.wav`."""
    first, second = (read_mono(SPEECH / f"test/{name}/{name}00.opus", 16000)[0] for name in ("john", "linda"))
    sources = np.stack([np.pad(first, (0, len(second))), np.pad(second, (len(first), 0))])
    soundfile.write(tmp_path / "talk.wav", sources.sum(0), 16000)
    return sources


def test_names_follow_the_voices_and_absent_speakers_get_none(base, turns, tmp_path):
    result = base.separate(
        tmp_path / "talk.wav", enroll={"Linda B": get_sample("linda"), "Cori": get_sample("cori")}
    )
    assert result.speaker_labels == ["s1", "Linda B"] and agreement(result.tracks[1], turns[1]) > 15


def test_only_writes_one_track_and_names_reach_the_rttm(cli, turns):
    Path("regulars").mkdir()
    Path("regulars/john.opus").symlink_to(get_sample("john"))
    command = [
        "separate",
        "talk.wav",
        "--enroll",
        "regulars",
        "--enroll",
        f"a guest={get_sample('cori')}",
        "--json",
    ]
    record = json.loads(cli(*command, "--only", "john", "--rttm").out)
    assert record["outputs"] == ["separated/talk_john.wav", "separated/talk.rttm"]
    assert {line.split()[7] for line in Path(record["outputs"][1]).read_text().splitlines()} == {"john", "s2"}
    assert "holds no recordings" in cli("separate", "separated").err
    absent = cli(*command, "--only", "a guest", "-o", "absent")
    assert json.loads(absent.out)["outputs"] == [] and "'a guest' was not recognized" in absent.err


def test_unusable_samples_are_errors(base, turns, tmp_path):
    soundfile.write(tmp_path / "short.wav", voices(1)[0], 16000)
    for name, sample, message in (
        ("Ann", "short.wav", "of speech, but enrolling 'Ann' needs 3 s"),
        ("Ann", "talk.wav", "has 2 voices"),
        ("../Ann", "talk.wav", "must have 1 to 64 characters"),
        ("S2", "talk.wav", "is reserved"),
    ):
        with pytest.raises(DptsepError, match=message):
            base.separate(np.zeros(9), 16000, enroll={name: tmp_path / sample})


def test_matches_are_exclusive_and_conflicts_need_enough_speech():
    margins = np.array([[0.2, 0.1], [0.3, -0.1], [-0.1, 0.05], [-0.2, -0.3], [-1, 0.01]])
    assert match_exclusively(margins) == {1: 0, 0: 1}
    conflicts = find_conflicts(margins, np.array([9, 9, 9, 9, 1]))
    assert np.argwhere(np.triu(conflicts)).tolist() == [[0, 2], [1, 2]]
