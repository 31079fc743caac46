"""Synthesise the speech of the mini recipe. The result is committed, so this is rarely needed.

pip install piper-tts huggingface_hub soundfile soxr
python egs/mini/synthesise.py
"""

from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice

HERE = Path(__file__).parent
RATE = 16000
VOICES = {
    "cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
    "john": "en/en_US/john/medium/en_US-john-medium.onnx",
    "linda": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
}
SPLITS = ["test"] * 3 + ["valid"] * 2 + ["train"] * 10


def main() -> None:
    sentences = (HERE / "sentences.txt").read_text().splitlines()
    for index, (speaker, name) in enumerate(VOICES.items()):
        voice = PiperVoice.load(
            *(hf_hub_download("rhasspy/piper-voices", name + end) for end in ("", ".json"))
        )
        for number, (split, text) in enumerate(zip(SPLITS, sentences[index :: len(VOICES)], strict=True)):
            speech = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text)])
            speech = soxr.resample(speech, voice.config.sample_rate, RATE)
            path = HERE / "speech" / split / speaker / f"{speaker}{number:02}.opus"
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(
                path, 0.07 * speech / speech.std(), RATE, "OPUS", format="OGG", compression_level=0.87
            )


if __name__ == "__main__":
    main()
