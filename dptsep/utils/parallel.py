"""A process pool for work that holds the global interpreter lock."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context, parent_process

from threadpoolctl import threadpool_limits

from dptsep.errors import DptsepError
from dptsep.utils.progress import progress_bar


def _exit_with_parent() -> None:
    """A killed parent cannot stop its workers, which would wait for tasks forever."""
    if parent := parent_process():
        parent.join()
        os._exit(1)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    threadpool_limits(1)


def parallel_map[T, R](
    description: str, function: Callable[[T], R], items: Sequence[T], jobs: int | None = None
) -> Iterator[R]:
    """The results in order, from `jobs` single-threaded processes; by default one for each core.

    `description` labels the progress bar.
    """
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    jobs = min(jobs or core_count, len(items))
    try:
        with ExitStack() as stack:
            results: Iterator[R] = map(function, items)
            if jobs > 1:
                # A forked worker need not import torch again, which takes longer than a small job does.
                context = get_context("fork" if sys.platform == "linux" else None)
                pool = ProcessPoolExecutor(jobs, context, _start_worker)
                stack.callback(pool.shutdown, cancel_futures=True)
                results = pool.map(function, items, chunksize=min(1 + len(items) // (32 * jobs), 16))
            with progress_bar() as bar:  # Its threads must not be running when the workers are forked.
                yield from bar.track(results, len(items), description=description)
    except BrokenExecutor:
        raise DptsepError(
            f"a worker process died while {description}; if memory ran out, use fewer --jobs"
        ) from None
