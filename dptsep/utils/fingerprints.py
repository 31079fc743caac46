"""Content fingerprints of input files, for the provenance of a result and the key of a cache."""

import hashlib
import json
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from dptsep.utils.files import write_text

# A file can change again without a new timestamp for this long (FAT has the coarsest, 2 s).
TIMESTAMP_RESOLUTION_SECONDS = 2.0


def hash_file(path: Path) -> str:
    """The SHA-256 of the file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_files(paths: Iterable[Path]) -> list[str]:
    """`hash_file` of each path, on several threads."""
    pool = ThreadPoolExecutor()
    try:
        return list(pool.map(hash_file, paths))
    finally:
        pool.shutdown(cancel_futures=True)


def fingerprint_files(paths: Iterable[Path], cache_path: Path | None = None) -> str:
    """One digest of the contents of `paths`, in order. Names, locations and timestamps do not affect it.

    With `cache_path`, a JSON file for this list of files alone, a later call reads only the files whose
    inode, size or timestamps changed, so an unchanged corpus costs one `stat` for each file.
    """
    digests: dict[str, str] = {}
    if cache_path:
        with suppress(OSError, ValueError):
            digests = json.loads(cache_path.read_bytes())

    keys, uncached_paths, cacheable_keys = [], {}, set()
    for path in paths:
        status = path.stat()
        key = f"{path.absolute()}:{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
        keys.append(key)
        if key not in digests:
            uncached_paths[key] = path
        if time.time() - status.st_ctime > TIMESTAMP_RESOLUTION_SECONDS:
            cacheable_keys.add(key)
    digests.update(zip(uncached_paths, hash_files(uncached_paths.values())))

    if cache_path and cacheable_keys & uncached_paths.keys():
        write_text(cache_path, json.dumps({key: digests[key] for key in cacheable_keys}))
    return hashlib.sha256("".join(digests[key] for key in keys).encode()).hexdigest()
