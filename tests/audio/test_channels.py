import numpy as np
import pytest

from dptsep.audio.channels import Downmixer, mix_down
from dptsep.audio.isolation import find_isolated_groups
from tests.helpers import agreement, voices

RATE = 16000
FIRST, SECOND = voices(6)
NOISE = np.random.default_rng(0).normal(0, 1, (6, len(FIRST))).astype(np.float32)


@pytest.mark.parametrize("chunk_length", [64, 4000])
def test_opposite_phase_speech_survives_a_loud_stereo_jingle(chunk_length):
    jingle = 0.5 * NOISE[0] + 0.1 * NOISE[:2]
    stereo = np.concatenate([jingle, [FIRST, -FIRST], jingle], 1)
    downmix, _ = Downmixer(RATE, 2, chunk_length, remove_offset=False).push(stereo, is_final=True)
    _, speech, ending = downmix.reshape(3, -1)[:, RATE // 2 :]
    assert agreement(speech, FIRST[RATE // 2 :]) > 60
    assert agreement(ending, jingle.mean(0)[RATE // 2 :]) > 60


def test_inverted_echo_does_not_invert_a_channel():
    stereo = np.stack([np.r_[FIRST, 0 * FIRST], np.r_[-0.1 * FIRST, SECOND]], 1)
    assert agreement(mix_down(stereo, RATE), stereo.mean(1)) > 100


@pytest.mark.parametrize("music_gain", [0, 0.01])
def test_surround_dialogue_keeps_its_level(music_gain):
    surround = music_gain * NOISE
    surround[2] = FIRST
    assert mix_down(surround.T, RATE) @ FIRST / (FIRST @ FIRST) == pytest.approx(1, abs=0.05)


def test_microphone_array_is_averaged():
    assert mix_down((FIRST + 0.002 * NOISE).T, RATE) @ FIRST / (FIRST @ FIRST) == pytest.approx(1, abs=0.05)


def reverberate(signal, seed):
    response = np.random.default_rng(seed).normal(0, 0.02, 4000) * np.exp(-np.arange(4000) / 1000)
    return np.convolve(signal, response)[: len(signal)]


@pytest.mark.parametrize(
    ("channels", "expected_groups"),
    [
        ([FIRST, SECOND], [[0], [1]]),
        ([FIRST, FIRST, 0 * FIRST, SECOND, 0.7 * SECOND], [[0, 1], [3, 4]]),
        ([FIRST + 0.3 * SECOND, 0.3 * FIRST + SECOND], [[0, 1]]),
        ([reverberate(FIRST + SECOND, seed) for seed in (0, 1)], [[0, 1]]),
        ([FIRST + SECOND, 0 * FIRST], [[0]]),
        ([0 * FIRST, 0 * FIRST], []),
    ],
    ids=["call", "two stereo streams", "panned", "spaced microphones", "one side silent", "silence"],
)
def test_isolated_groups(channels, expected_groups):
    assert find_isolated_groups([np.float32(channels)], len(channels), RATE) == expected_groups
