import numpy as np
import pytest

from dptsep.audio.resample import create_resampler
from tests.helpers import agreement


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(
    ("source", "target"), [(44100, 16000), (16000, 44100), (8000, 16000), (16000, 8000), (192000, 16000)]
)
def test_a_tone_keeps_its_time_and_the_latency_holds(live, source, target):
    convert, parts, sent = create_resampler(source, target, 1, live), [], 0
    tone = np.sin(2 * np.pi * 2500 * np.arange(source) / source).astype(np.float32)
    for block in np.array_split(tone, 997):
        parts.append(convert(block[None], False)[0])
        sent += len(block)
        assert sent / source - sum(map(len, parts)) / target <= convert.latency
    result = np.concatenate([*parts, convert(tone[None, :0], True)[0]])
    assert agreement(result[500:-500], np.sin(2 * np.pi * 2500 * np.arange(target) / target)[500:-500]) > 55
