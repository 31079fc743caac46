"""The size, speed and quality of `base` in each precision, and the fraction of a core that `live` takes."""

import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from timeit import repeat, timeit

import numpy as np
import torch
import typer
from report import format_records, save_results

from dptsep import Separator
from dptsep.audio.finding import find_audio
from dptsep.audio.reader import read_mono
from dptsep.pit import si_snr_improvement
from dptsep.pretrained.loading import BUNDLED
from dptsep.utils.devices import has_fast_bf16

SAMPLE_RATE, ROUND_COUNT, SECONDS = 16000, 3, 30


def load_variants(name, directory):
    """Each one's label, its weights' file, and its separator. Emulated bf16 is too slow to be of use."""
    for precision in ("fp32", "bf16") if has_fast_bf16(torch.device("cpu")) else ("fp32",):
        yield (
            precision,
            BUNDLED / name / "model.safetensors",
            Separator.from_pretrained(name, "cpu", precision),
        )
    for precision, options in (("fp32", []), ("int8", ["--int8"])):
        path = directory / f"{name}_{precision}.onnx"
        subprocess.run([sys.executable, "-m", "dptsep", "export", name, path, *options], check=True)
        yield f"ONNX, {precision}", path, Separator.from_pretrained(path)


def score_example(separator, sources):
    sources = torch.from_numpy(sources)
    tracks = separator(sources.sum(0), SAMPLE_RATE, speakers=2)
    return si_snr_improvement(tracks, sources, sources.sum(0)).mean().item()


def measure_base(path, separator, examples, speech):
    seconds = statistics.median(repeat(partial(separator, speech, SAMPLE_RATE), number=1, repeat=ROUND_COUNT))
    return {
        "MB": f"{path.stat().st_size / 1e6:.1f}",
        "Times real time": f"{SECONDS / seconds:.1f}",
        "SI-SNRi, dB": f"{statistics.mean(score_example(separator, sources) for sources in examples):.2f}",
    }


def measure_live(separator, speech):
    fractions = {}
    for milliseconds in (20, 100):
        stream = separator.stream(SAMPLE_RATE)
        blocks = speech.reshape(-1, SAMPLE_RATE * milliseconds // 1000)
        seconds = sum(timeit(partial(stream.push, block), number=1) for block in blocks)
        fractions[f"{milliseconds} ms blocks"] = f"{seconds / SECONDS:.0%}"
    return fractions


def main(pairs: Path, save: bool = False) -> None:
    """PAIRS has the directories s1 and s2."""
    files = zip(find_audio(pairs / "s1"), find_audio(pairs / "s2"), strict=True)
    examples = [np.stack([read_mono(path, SAMPLE_RATE)[0] for path in paths]) for paths in files]
    speech = np.resize(np.concatenate(examples, 1).sum(0), SECONDS * SAMPLE_RATE)
    with tempfile.TemporaryDirectory() as directory:
        precisions = {
            label: measure_base(path, separator, examples, speech)
            for label, path, separator in load_variants("base", Path(directory))
        }
        torch.set_num_threads(1)
        live = {
            label: measure_live(model, speech) for label, _, model in load_variants("live", Path(directory))
        }
    for section, records in (("precisions", precisions), ("live", live)):
        print(*format_records(records), sep="\n")
        if save:
            save_results(section, records)


if __name__ == "__main__":
    typer.run(main)
