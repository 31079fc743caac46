import numpy as np
import pytest

from dptsep.separate.silence import find_sound_frames, separate_without_pauses
from dptsep.separate.windows import WindowJoiner, WindowLayout, WindowSplitter

FRAME_LENGTH = 640


def build_noise(*levels_db):
    """One second at each level."""
    gains = np.repeat(10 ** (np.array(levels_db) / 20), 16000)
    return (np.random.default_rng(0).normal(size=len(gains)) * gains).astype(np.float32)


def test_only_pauses_are_skipped():
    def find_seconds(*levels_db):
        indices = find_sound_frames(build_noise(*levels_db), FRAME_LENGTH)
        return (np.bincount(indices // 25, minlength=len(levels_db)) > 12).tolist()

    assert find_seconds(0, -70, -35, -70) == [True, False, True, False]  # a quiet speaker
    assert find_seconds(0, -35, -35) == [True, False, False]  # the noise floor
    assert find_seconds(0, -25, -25) == [True] * 3  # noise that is worth removing
    assert find_seconds(-90, -90) == [True] * 2


def test_pauses_bypass_the_network_and_are_not_lost():
    mixture, lengths = build_noise(0, -60, -60, 0)[:-100], []

    def split_in_halves(signal):
        lengths.append(len(signal))
        is_first = np.arange(len(signal)) < len(signal) / 2
        return np.stack([signal * is_first, signal * ~is_first])

    estimates = separate_without_pauses(split_in_halves, FRAME_LENGTH, mixture)
    assert lengths == [55 * FRAME_LENGTH]
    assert (
        np.array_equal(estimates.sum(0), mixture)
        and estimates[0, :16000].all()
        and estimates[1, 48000:].all()
    )


@pytest.mark.parametrize("block_length", [7000, 10**6])
def test_windows_grow_by_their_pauses(block_length):
    layout = WindowLayout(16000, window_frames=50, overlap_frames=5, max_pause_frames=75)
    signal = build_noise(0, 0, 0, -70, -70, 0, 0, 0)
    splitter, joiner = WindowSplitter(layout), WindowJoiner(layout, 1)
    blocks = np.split(signal, range(block_length, len(signal), block_length))
    windows = [window for block in blocks for window in splitter.push(block, block is blocks[-1])]
    frame_counts = [len(window.signals) // FRAME_LENGTH for window in windows]
    assert frame_counts[0] == frame_counts[2] == 50 and 95 <= frame_counts[1] <= 98
    joined = [joiner.push(window._replace(signals=window.signals[None])) for window in windows]
    np.testing.assert_allclose(np.concatenate([*joined, joiner.flush()], 1)[0], signal)
