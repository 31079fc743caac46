"""Where a network's time goes on one core, and what fraction of that core's peak it reaches."""

import tempfile
import timeit
from collections import Counter
from functools import partial
from pathlib import Path

import torch
import typer
from inputs import SIZES, build_asteroid_dptnet, read_voices
from report import format_records, save_results
from torch.profiler import profile

from dptsep import Separator
from dptsep.models.cost import costs
from dptsep.models.kernels import linear

SECONDS, MATRIX_SIZE = 4, 1024
OPERATOR_GROUPS = {
    "LSTM": ("rnn", "lstm"),
    "Attention": ("attention", "bmm", "exp2"),
    "Linear": ("linear", "addmm", "::mm", "conv"),
}


@torch.inference_mode()
def measure_peak_flops(precision):
    """In a large matrix product."""
    matrix = torch.randn(MATRIX_SIZE, MATRIX_SIZE).to(
        torch.bfloat16 if precision == "bf16" else torch.float32
    )
    return 2 * MATRIX_SIZE**3 / min(timeit.repeat(lambda: linear(matrix, matrix, None), number=1, repeat=50))


def profile_model(separator):
    work = partial(separator, read_voices(SECONDS, separator.sample_rate).sum(0), separator.sample_rate)
    multiply_adds = sum(part.multiply_adds for part in costs(separator.model.config).values())
    flops = 2 * multiply_adds * SECONDS / min(timeit.repeat(work, number=1, repeat=3))
    with profile() as trace:
        work()
    times = Counter()
    for event in trace.key_averages():
        groups = (name for name, parts in OPERATOR_GROUPS.items() if any(part in event.key for part in parts))
        times[next(groups, "Other")] += event.self_cpu_time_total
    return {name: f"{times[name] / times.total():.0%}" for name in (*OPERATOR_GROUPS, "Other")} | {
        "GFLOP/s": f"{flops / 1e9:.0f}",
        "Of the peak": f"{flops / measure_peak_flops(separator.backend.precision):.0%}",
    }


def main(save: bool = False):
    torch.set_num_threads(1)
    records = {"`base`": profile_model(Separator.from_pretrained("base", "cpu"))}
    with tempfile.TemporaryDirectory() as directory:
        for size in SIZES:
            torch.save(build_asteroid_dptnet(size).serialize(), path := Path(directory, f"{size}.bin"))
            records[f"DPTNet, {size}"] = profile_model(Separator.from_pretrained(path, "cpu"))
    print(*format_records(records), sep="\n")
    if save:
        save_results("profile", records)


if __name__ == "__main__":
    typer.run(main)
