"""The page of `dptsep separate --report`: one file that plays the whole recording."""

import base64
import hashlib
from importlib.resources import files

import numpy as np

from dptsep.audio.buffer import SampleBuffer
from dptsep.audio.channels import mix_down
from dptsep.report import media
from dptsep.report.pages import EXCERPT_SECONDS, render
from dptsep.separate.result import SeparationResult

START_SCRIPT = """
const container = document.querySelector("#player");
container.replaceChildren(new Player(JSON.parse(container.textContent)).element);
"""


def render_recording_page(name: str, recording: SampleBuffer, result: SeparationResult) -> str:
    labels, sample_rate, gain = result.speaker_labels, result.sample_rate, 0.9 / max(result.buffer.peak, 1e-9)
    tracks = []
    for row, label in enumerate(labels):
        blocks = (gain * block[0] for block, _ in result.buffer.iterate_blocks(2**16, [row]))
        tracks.append({"speaker": label, "url": media.encode_sound(blocks, sample_rate)})
    segments = [{"start": start, "end": end, "speaker": labels[row]} for start, end, row in result.segments]

    length = EXCERPT_SECONDS * sample_rate
    signals = np.vstack([mix_down(recording.read(0, length).T, sample_rate), result.buffer.read(0, length)])
    style, script = (
        (files("dptsep.report") / f"static/player.{kind}").read_text("utf-8") for kind in ("css", "js")
    )
    return render(
        "recording.html",
        name=name,
        recording={"duration": result.duration, "tracks": tracks, "segments": segments},
        spectrograms=zip(["mixture", *labels], media.spectrograms(gain * signals, sample_rate)),
        shown_seconds=signals.shape[1] / sample_rate,
        top_khz=min(sample_rate // 2, 8000) / 1000,
        style=style,
        script=script + START_SCRIPT,
        script_hash=base64.b64encode(hashlib.sha256((script + START_SCRIPT).encode()).digest()).decode(),
    )
