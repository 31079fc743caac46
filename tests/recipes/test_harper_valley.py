import json
import subprocess
from itertools import combinations

import numpy as np
import pytest
import soundfile

from dptsep.data.corpora.harper_valley import ROLES, SAMPLE_RATE, SPEAKER_IDS
from tests.helpers import ROOT, voices

CALLS = {"train0": (0, 1), "shifted": (3, 4), "mixed": (0, 15), "valid0": (2, 5), "test0": (15, 31)}


@pytest.fixture
def corpus(tmp_path):
    """Each speaker's file has 1 s of speech after 0.5 s, and the agent's starts 1 s into the call."""
    data = tmp_path / "corpus/data"
    for name in ("metadata", "transcript", "audio/agent", "audio/caller"):
        (data / name).mkdir(parents=True)
    for call_id, speaker_ids in CALLS.items():
        metadata = {role: {"speaker_id": speaker_id} for role, speaker_id in zip(ROLES, speaker_ids)}
        start_ms = 1400 if call_id == "shifted" else 500
        segments = [
            {"speaker_role": role, "start_ms": start_ms, "offset_ms": start_ms + delay_ms}
            | {"duration_ms": 1000, "human_transcript": text}
            for role, delay_ms, text in (("agent", 1000, "[noise] hello <unk>"), ("caller", 0, "hi there"))
        ]
        (data / f"metadata/{call_id}.json").write_text(json.dumps(metadata))
        (data / f"transcript/{call_id}.json").write_text(json.dumps(segments))
        for role, speech in zip(ROLES, voices(1, SAMPLE_RATE)):
            soundfile.write(data / f"audio/{role}/{call_id}.wav", np.pad(speech, 4000), SAMPLE_RATE)
    return data.parent


def test_splits_share_no_speaker():
    assert all(first.isdisjoint(second) for first, second in combinations(SPEAKER_IDS.values(), 2))


def test_recipe_runs_every_stage(corpus, small, tmp_path):
    git = ["git", "-C", corpus, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Add the calls"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    revision = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    options = ["--work", tmp_path / "a b", "--ngpu", "0", "--nj", "1", "--repository", corpus]
    overrides = ["train.max_steps=1", "train.compile=false", "data.seconds=0.5", "data.valid_mixtures=1"]
    command = [
        ROOT / "egs/harper_valley/run.sh",
        *options,
        "--revision",
        revision,
        "--init",
        small,
        *overrides,
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    summary = json.loads((tmp_path / "a b/exp/harper_valley_finetune/test/scores.json").read_text())
    assert summary["utterances"] == 1 and summary["si_snr"] < 20  # An untrained model got the mixture.
    assert "Steps trained: 1." in result.stdout and f"| {summary['si_snri']:.2f} (" in result.stdout
    assert f"| {summary['der']:.1%} (" in result.stdout


def test_calls_are_split_aligned_and_filtered(cli, corpus, tmp_path):
    result = cli("prepare", "harper_valley", "--source", corpus, "--mixtures", "calls", "--jobs", 1)
    assert "train: 1 calls; 1 more are out of sync" in result.err
    paths = sorted(
        path.relative_to(tmp_path / "calls").as_posix() for path in tmp_path.glob("calls/*/*.flac")
    )
    assert paths == ["test/test0.flac", "train/train0.flac", "valid/valid0.flac"]
    agent, caller = (soundfile.read(corpus / f"data/audio/{role}/train0.wav")[0] for role in ROLES)
    expected = np.stack([np.pad(agent, (SAMPLE_RATE, 0)), np.pad(caller, (0, SAMPLE_RATE))], 1)
    np.testing.assert_array_equal(soundfile.read("calls/train/train0.flac")[0], expected)
    assert (tmp_path / "calls/train/train0.stm").read_text().splitlines() == [
        "train0 1 caller 0.500 1.500 hi there",
        "train0 1 agent 1.500 2.500 hello",
    ]
