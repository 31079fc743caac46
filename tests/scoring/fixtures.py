"""Files for the scoring tests."""

import json
from pathlib import Path

import numpy as np
import soundfile

SAMPLE_RATE = 8000


def degrade(sources):
    noise = np.random.default_rng(0).normal(0, 0.003, sources.shape)
    return 0.7 * sources + 0.1 * sources[::-1] + 0.2 * np.roll(sources, 40, 1) + noise


def write_file(name, content):
    """Audio (time,) or (time, channels), text, or JSON."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        soundfile.write(name, content, SAMPLE_RATE)
    else:
        Path(name).write_text(content if isinstance(content, str) else json.dumps(content), newline="")


def format_rttm(recording, *turns):
    return "".join(
        f"SPEAKER {recording} 1 {start} {end - start} <NA> <NA> {speaker} <NA> <NA>\n"
        for start, end, speaker in turns
    )
