"""Time dptsep and its peers on the same work: interleaved, on the same threads, in one run.

python benchmarks/run.py [ROW ...]
"""

import resource
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated

import typer
from inputs import prepare_calls, prepare_inputs
from report import format_comparisons, save_results
from workloads import CALLS_ROW, RESOURCES, ROWS

NO_WARM_UP_SECONDS = 10  # A first round that takes every side longer than this counts.
SINGLE_ROUND_SECONDS = 30


def run_side(connection, row, side, directory):
    """Each side has a process of its own, so that its peak memory is its own."""
    import torch

    with RESOURCES:
        work = ROWS[row][side](directory)
        while connection.recv():
            start = time.perf_counter()
            work()
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            connection.send(time.perf_counter() - start)
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    connection.send(max(usage.ru_maxrss for usage in usages) // 1024)


def time_row(row, directory, round_count):
    """The seconds of each round, and the peak memory, of each side."""
    context, connections = get_context("spawn"), {}
    for side in ROWS[row]:
        connections[side], child_connection = context.Pipe()
        context.Process(target=run_side, args=(child_connection, row, side, directory)).start()
        child_connection.close()

    def request_all(is_round):
        replies = []
        for connection in connections.values():
            connection.send(is_round)
            replies.append(connection.recv())
        return replies

    first_round = request_all(True)
    rounds = [first_round] if min(first_round) > NO_WARM_UP_SECONDS else []
    while len(rounds) < round_count and min(first_round) < SINGLE_ROUND_SECONDS:
        rounds.append(request_all(True))
    return {
        side: {"seconds": [round(value, 3) for value in seconds], "peak_mb": peak_mb}
        for side, seconds, peak_mb in zip(connections, zip(*rounds), request_all(False))
    }


def main(
    rows: Annotated[list[str] | None, typer.Argument(help="Parts of row names.")] = None,
    rounds: int = 3,
    calls: Annotated[Path | None, typer.Option(help="Recordings for the comparison with 0.1.0.")] = None,
    save: Annotated[bool, typer.Option(help="Update results.json and docs/performance.md.")] = False,
):
    with tempfile.TemporaryDirectory() as name:
        with get_context("spawn").Pool(1) as pool:  # A process inherits its parent's peak memory.
            pool.apply(prepare_inputs, (Path(name),))
            if calls:
                pool.apply(prepare_calls, (calls, Path(name)))
        for row in ROWS:
            if (calls or row != CALLS_ROW) and (not rows or any(part in row for part in rows)):
                results = {row: time_row(row, Path(name), rounds)}
                print(*format_comparisons(results)[2:], sep="\n", flush=True)
                if save:
                    save_results("comparisons", results)


if __name__ == "__main__":
    typer.run(main)
