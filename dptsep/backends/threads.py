"""Thread pools that all callers in a process share, and torch's thread count within one thread."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import torch

_lock = threading.Lock()
_pools: dict[tuple[str, int, int], ThreadPoolExecutor] = {}


def set_local_thread_count(count: int) -> None:
    """Give torch `count` threads in the calling thread alone."""
    with _lock:
        previous_count = torch.get_num_threads()
        torch.set_num_threads(count)
        # That also set what new threads start with, so one that ends at once sets it back.
        restorer = threading.Thread(target=torch.set_num_threads, args=(previous_count,))
        restorer.start()
        restorer.join()


def get_pool(name: str, worker_count: int) -> ThreadPoolExecutor:
    """Its workers give torch one thread each. A forked process gets new pools, since it has no threads."""
    key = name, worker_count, os.getpid()
    if key not in _pools:
        _pools.setdefault(
            key, ThreadPoolExecutor(worker_count, f"dptsep-{name}", set_local_thread_count, (1,))
        )
    return _pools[key]
