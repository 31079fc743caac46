"""How each kind of attention's time and memory grow with ten times the length, on one core."""

import statistics
from functools import partial
from timeit import timeit

import torch
from torch.profiler import profile

from dptsep.cli.common import keep_freed_memory
from dptsep.models.layers import LAYERS, Context, Site

WIDTH, LENGTHS, ROUNDS = 64, (2000, 20000), 15
KINDS = (
    "window_attention",
    "linear_attention",
    "memory_attention",
    "linformer_attention",
    "lsh_attention",
    "block_sparse_attention",
    "two_level_attention",
    "attention",
)


def seconds(layer, x):
    """Short input is run ten times in a row, so that it has the full benefit of the cache."""
    calls = max(LENGTHS) // x.shape[1]
    return timeit(partial(layer, x, Context()), number=calls) / calls


def peak_bytes(layer, x):
    with profile(profile_memory=True) as trace:
        layer(x, Context())
    events = sorted(trace.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    return torch.tensor([event.nbytes() for event in events]).cumsum(0).max().item()


@torch.inference_mode()
def main():
    keep_freed_memory()
    torch.set_num_threads(1)
    short, long = (torch.randn(1, length, WIDTH) for length in LENGTHS)
    print("| Layer | Time | Peak memory |\n|---|---|---|")
    for name in KINDS:
        layer = LAYERS[name](name=name, heads=2).build(Site(WIDTH)).eval()
        slower = statistics.median(seconds(layer, long) / seconds(layer, short) for _ in range(ROUNDS))
        print(f"| `{name}` | {slower:.1f}x | {peak_bytes(layer, long) / peak_bytes(layer, short):.1f}x |")


if __name__ == "__main__":
    main()
