from types import SimpleNamespace

import numpy as np
import pytest

from dptsep import DptsepError
from dptsep.data.speakers import find_speakers
from dptsep.evaluation.conversation_simulator import SAMPLE_RATE, derive_turns, generate_conversations
from dptsep.evaluation.conversations import compute_leads, measure_conversation, summarize_conversations
from dptsep.scoring.annotations import Segment
from tests.helpers import SPEECH

SEXES = {"cori": "F", "john": "M", "linda": "F"}


def generate(sexes=SEXES, speaker_count=2):
    return list(generate_conversations(find_speakers([SPEECH / "valid"]), sexes, speaker_count, 20, 2))


def test_conversations_are_seeded_and_overlap():
    first, second = generate(), generate()
    assert all(map(np.array_equal, first, second))
    active_counts = np.concatenate([(sources != 0).sum(0) for sources in first])
    assert set(active_counts) == {0, 1, 2} and (active_counts == 1).mean() > 0.5


@pytest.mark.parametrize(
    ("sexes", "speaker_count", "message"), [({"john": "M"}, 2, "speaker 'cori'"), (SEXES, 3, "2 F and 1 M")]
)
def test_impossible_selection_is_an_error(sexes, speaker_count, message):
    with pytest.raises(DptsepError, match=message):
        generate(sexes, speaker_count)


def test_turns_include_short_pauses():
    source = np.repeat([0, 1, 0, 1, 0, 0, 1, 1e-3], round(0.4 * SAMPLE_RATE))
    assert derive_turns(source[None]) == [Segment(0.4, 1.6, "0"), Segment(2.4, 2.8, "0")]


def test_measures_of_a_separator_with_known_leakage():
    sources = generate()[0]
    result = SimpleNamespace(tracks=sources[::-1] + 0.01 * sources, segments=derive_turns(sources))
    values = measure_conversation(SimpleNamespace(separate=lambda *_, **__: result), sources, False)
    expected = {"on_track": 1, "si_snri": 40, "idle_level": -40, "der": 0, "speaker_count_error": 0}
    assert {name: values[name] for name in expected} == pytest.approx(expected, abs=0.1)
    other = values | {"der": 1, "speech_seconds": 3 * values["speech_seconds"], "on_track": 0}
    summary = summarize_conversations([values, other])
    assert (summary["der"], summary["on_track"]) == pytest.approx((0.75, values["on_track"] / 2))


def test_leads_ignore_overlap():
    tracks = np.array([[0.1, 9, 1], [1, 9, 0.01]])
    leads = compute_leads(tracks, [Segment(0, 2, "a"), Segment(1, 3, "b")], sample_rate=1)
    assert leads == pytest.approx({"a": 20, "b": 40}, abs=0.01)
