"""A model that counts its speakers."""

import numpy as np
import pytest
import soundfile
import torch

from dptsep import Separator
from dptsep.models.network import Estimate
from tests.helpers import agreement, small_model, voices


def giving(*shares, presence):
    """A separator whose network deals the mixture out in these shares."""
    model = small_model("attractor", "model.calibrated=true")
    encode = model.encode
    model.encode = lambda mixture, context: (mixture, encode(mixture, context)[1])
    model.decode = lambda mixture, grid, context: Estimate(
        mixture.roll(model.coder.delay, -1)[:, None] * torch.tensor(shares)[:, None], torch.tensor([presence])
    )
    return Separator(model, "cpu", "fp32")


@pytest.mark.parametrize(
    ("presence", "kept"), [([2.0, -1, 1], [0, 2]), ([-3.0, -1, -2], [1]), ([1.0, 1, 1], [0, 1, 2])]
)
def test_a_stream_has_all_tracks_and_a_call_those_that_exist(presence, kept):
    separator, mixture = giving(0.6, 0.7, 0.8, presence=presence), voices(2)[0]
    streamed = separator.stream(16000).flush(mixture)
    assert np.flatnonzero(streamed.any(1)).tolist() == kept and len(streamed) == 3
    np.testing.assert_array_equal(np.sort(separator(mixture, 16000), 0), np.sort(streamed[kept], 0))
    assert len(separator(mixture, 16000, speakers=3)) == 3


def test_one_track_is_always_kept():
    separator = giving(0.1, 0.8, 0.1, presence=[1.0, 1, 1])
    assert separator(np.zeros(4000), 16000).shape == (1, 4000)
    moment = voices(1)[0, 8000:8800]
    assert separator(moment, 16000).std() == pytest.approx(moment.std(), rel=0.01)


def test_files_are_numbered_afresh_and_the_residual_takes_the_rest(mix, tmp_path):
    paths = giving(0.1, 0.05, 0.8, presence=[1.0, 1, 1]).separate_file(
        mix, tmp_path / "out", residual=True, rttm=True
    )
    assert [path.name for path in paths] == ["mix_s1.wav", "mix_residual.wav", "mix.rttm"]
    assert sorted(paths) == sorted((tmp_path / "out").glob("mix*"))
    voice, rest, mixture = (soundfile.read(path)[0] for path in (*paths[:2], mix))
    assert agreement(voice, 0.8 * mixture) > 30 and agreement(voice + rest, mixture) > 100
    assert {line.split()[7] for line in paths[2].read_text().splitlines()} == {"s1"}
