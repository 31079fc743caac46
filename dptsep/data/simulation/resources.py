"""The decoded audio and the impulse responses that a mixing config needs, cached on disk."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from dptsep.data.directory import Clip
from dptsep.data.simulation.codecs import open_coded_store
from dptsep.data.simulation.config import MixingConfig
from dptsep.data.simulation.rooms import RirTable, load_simulated_rooms, read_measured_rooms
from dptsep.data.simulation.store import AudioStore, NamedSignals, decode_entries, decode_speech
from dptsep.data.speakers import Entries, find_recordings, hash_listing
from dptsep.errors import DptsepError
from dptsep.utils.fingerprints import fingerprint_files


class Augmentation(NamedTuple):
    """Directories of recordings, under the names of their command-line options."""

    noise: Sequence[Path] = ()
    music: Sequence[Path] = ()
    rirs: Sequence[Path] = ()


def fingerprint_with_cache(paths: Sequence[Path], cache_directory: Path) -> str:
    """A digest of the files' contents, for which unchanged files are read only once."""
    key = hashlib.sha256(b"\0".join(bytes(path.absolute()) for path in paths)).hexdigest()[:16]
    return fingerprint_files(paths, cache_directory / f"digests-{key}.json")


def _open_cached(
    key: str,
    paths: Sequence[Path],
    generate: Callable[[], NamedSignals],
    sample_rate: int,
    cache_directory: Path,
) -> AudioStore:
    """`key` stands for all that the signals depend on, besides `sample_rate` and the files' contents."""
    digest = hashlib.sha256(f"{key} {fingerprint_with_cache(paths, cache_directory)}".encode()).hexdigest()
    store = AudioStore.open_or_build(
        cache_directory / f"audio-{digest[:20]}-{sample_rate}", generate, sample_rate
    )
    if not len(store):
        raise DptsepError(f"{paths[0].parent}: every recording is silent")
    return store


def open_store(
    entries: Entries, decode: Callable[[Entries, int], NamedSignals], sample_rate: int, cache_directory: Path
) -> AudioStore:
    key, paths = f"{decode.__name__} {hash_listing(entries)}", [*chain(*entries.values())]
    return _open_cached(key, paths, partial(decode, entries, sample_rate), sample_rate, cache_directory)


def open_speech_store(clips: Sequence[Clip], sample_rate: int, cache_directory: Path) -> AudioStore:
    key = repr([(Path(clip.entry).name, clip.start, clip.end, clip.channel) for clip in clips])
    paths = [clip.path for clip in clips if clip.path]
    return _open_cached(key, paths, partial(decode_speech, clips, sample_rate), sample_rate, cache_directory)


def prepare_resources(
    config: MixingConfig,
    speech: AudioStore,
    augmentation: Augmentation,
    sample_rate: int,
    cache_directory: Path,
) -> tuple[dict[str, AudioStore], RirTable]:
    for key, (option, directories) in zip(
        ("noise", "music", "measured_room"), augmentation._asdict().items()
    ):
        if getattr(config, key) and not directories:
            raise DptsepError(f"data.mixing.{key} needs recordings: name their directory with --{option}")
        if directories and not getattr(config, key):
            raise DptsepError(f"--{option} has no effect while data.mixing.{key} is 0; set a probability")
    stores = {"speech": speech}
    for name in ("noise", "music"):
        if directories := getattr(augmentation, name):
            stores[name] = open_store(
                find_recordings(directories), decode_entries, sample_rate, cache_directory
            )
    if config.babble:
        stores["babble"] = speech
    if config.codec:
        stores["coded"] = open_coded_store(speech, sample_rate)
    simulated = list(load_simulated_rooms(config.rooms, sample_rate, cache_directory)) if config.room else []
    rir_paths = [path for (path,) in find_recordings(augmentation.rirs).values()]
    return stores, RirTable(simulated, read_measured_rooms(rir_paths, sample_rate))
