import pytest

from dptsep import DptsepError
from dptsep.data.directory import read_scp
from tests.fuzzing import READERS, is_read


@pytest.mark.parametrize("name", READERS)
def test_mutated_input_is_read_or_refused(name, tmp_path):
    attempt = READERS[name](tmp_path)
    assert 0 < sum(is_read(attempt, seed) for seed in range(200)) < 200


def test_a_segment_that_ends_past_any_recording_is_refused(tmp_path):
    (tmp_path / "wav.scp").write_text("a a.wav\n")
    (tmp_path / "segments").write_text("u a 0 1e308\n")
    with pytest.raises(DptsepError, match="must be from 0 to"):
        read_scp(tmp_path / "wav.scp")
