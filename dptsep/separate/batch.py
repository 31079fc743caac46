"""Many recordings through one loaded model."""

import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch

from dptsep.backends.threads import set_local_thread_count
from dptsep.errors import DptsepError
from dptsep.separate.first_pass import Progress
from dptsep.separate.inputs import Input
from dptsep.separate.job import JobResult

Outcome = JobResult | DptsepError | OSError


def run_jobs(
    process: Callable[[Input, Progress], JobResult],
    inputs: Sequence[Input],
    job_count: int,
    report_progress: Callable[[Input, float, float | None], None],
) -> Generator[tuple[Input, Outcome], None, None]:
    """Each input, in order, with its result or its error. Closing the iterator cancels the rest."""
    cancelled = threading.Event()

    def run_job(item: Input) -> Outcome:
        def report_or_cancel(done_seconds: float, total_seconds: float | None) -> None:
            if cancelled.is_set():
                raise KeyboardInterrupt
            report_progress(item, done_seconds, total_seconds)

        try:
            return process(item, report_or_cancel)
        except (DptsepError, OSError) as error:
            return error.with_traceback(None)  # Its frames hold the job's temporary files.

    job_count = min(job_count, len(inputs))
    if job_count <= 1:
        yield from zip(inputs, map(run_job, inputs))
        return
    thread_count = max(torch.get_num_threads() // job_count, 1)
    with ThreadPoolExecutor(job_count, "job", set_local_thread_count, (thread_count,)) as pool:
        try:
            yield from zip(inputs, pool.map(run_job, inputs))
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
