import json
from pathlib import Path

import pytest
import soundfile

from tests.helpers import make_data


def test_shards_cover_the_inputs_once_and_their_scores_merge(cli, small, tmp_path):
    make_data(tmp_path / "data", 3)
    soundfile.write("data/audio/u2_b.wav", [0.0] * 16000, 16000)
    outputs = [cli("separate", "data", "-m", small, "--shard", f"{k}/2").out.split() for k in (1, 2)]
    assert [[Path(path).stem for path in paths[::2]] for paths in outputs] == [["u0_s1", "u2_s1"], ["u1_s1"]]
    empty = cli("separate", "data", "-m", small, "--shard", "4/4")
    assert (empty.code, empty.out) == (0, "")

    score = ["score", "data", "separated", "--json", "--jobs", "1"]
    assert [cli(*score, "--shard", f"{k}/4", "--csv", f"{k}.csv").code for k in range(1, 5)] == [0] * 4
    merge = [f"--merge={k}.csv" for k in range(1, 5)]
    whole, merged = cli(*score, "--csv", "whole.csv"), cli(*score, *merge, "--csv", "merged.csv")
    assert json.loads(merged.out) == pytest.approx(json.loads(whole.out), abs=1e-5)
    assert Path("merged.csv").read_text() == Path("whole.csv").read_text()
    assert "no shard has 'u0'" in cli(*score, *merge[1:]).err
    assert "'u0' is in another shard too" in cli(*score, *merge, merge[0]).err


@pytest.mark.parametrize("shard", ["0/2", "3/2", "1", "a/b"])
def test_invalid_shard_is_refused(cli, mix, shard):
    assert "--shard must be K/N" in cli("separate", mix, "--shard", shard).err
