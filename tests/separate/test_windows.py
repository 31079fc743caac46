import numpy as np
import pytest

from dptsep.separate.windows import Window, WindowJoiner, WindowLayout, WindowSplitter, route_estimates

LAYOUT = WindowLayout(100, window_frames=10, overlap_frames=3)


@pytest.mark.parametrize("length", [0, 1, 11, 39, 40, 41, 68, 69, 203])
@pytest.mark.parametrize("block_length", [1, 17, 500])
def test_joining_undoes_splitting(length, block_length):
    signal = np.random.default_rng(0).normal(size=(1, length)).astype(np.float32)
    splitter, joiner = WindowSplitter(LAYOUT, 1), WindowJoiner(LAYOUT, 1)
    blocks = np.split(signal, range(block_length, length, block_length), 1)
    windows = [window for block in blocks for window in splitter.push(block, block is blocks[-1])]
    assert all(min(length, 37) <= window.signals.shape[1] <= 40 for window in windows)
    np.testing.assert_allclose(np.concatenate([*map(joiner.push, windows), joiner.flush()], 1), signal)


def test_routing_fades_between_tracks_and_keeps_the_sum():
    estimates = Window(0, np.array([[1.0] * 11, [10.0] * 11], np.float32))
    tracks = route_estimates(estimates, np.array([[0, 0, 2], [1, 1, 1]]), 3, frame_length=4).signals
    assert tracks[0].tolist() == [1, 1, 1, 1, 1, 0.75, 0.5, 0.25, 0, 0, 0]
    assert (tracks.sum(0) == 11).all()
