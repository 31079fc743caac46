from dptsep.diarization.online import HISTORY_SECONDS, OnlineDiarizer
from tests.diarization.synthetic import THRESHOLDS, make_turn_windows, make_window


def assign(diarizer, windows):
    return [int(diarizer.assign(window)[0, 75]) for window in windows]


def test_each_new_speaker_gets_a_free_output():
    speakers = [0, 0, 1, 0, 2, 1, 2]
    assert assign(OnlineDiarizer(3, 0.04, THRESHOLDS), make_turn_windows(speakers)) == speakers


def test_silent_speaker_is_remembered_in_bounded_memory():
    diarizer, speakers = OnlineDiarizer(2, 0.04, THRESHOLDS), [0, *[1] * 28, 0]
    assert assign(diarizer, make_turn_windows(speakers)) == speakers
    assert sum(past.spans.seconds.sum() for past in diarizer.history) < HISTORY_SECONDS + 3 * 6


def test_centroids_survive_impulse_noise():
    windows = make_turn_windows([0, 1, 0, 1, 0])
    windows.insert(2, make_window([(0, 5, 70, 80)], power=1e6))
    outputs = assign(OnlineDiarizer(2, 0.04, THRESHOLDS), windows)
    assert outputs[:2] + outputs[3:] == [0, 1, 0, 1, 0]
