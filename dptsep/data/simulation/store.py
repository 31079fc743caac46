"""Audio stores: recordings decoded once into one array, from which any crop is a single read."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import soxr
import torch
import torch.nn.functional as F
from torch import Tensor

from dptsep.audio.reader import read_mono
from dptsep.data.directory import Clip
from dptsep.data.speakers import (
    Entries,
    are_channels_separate,
    extract_channel_speech,
    read_channels,
    split_frames,
    trim_and_level,
)
from dptsep.errors import DptsepError
from dptsep.utils.files import atomic_write
from dptsep.utils.parallel import parallel_map

FULL_SCALE = 1024  # the int16 value of a sample of 1.0, which leaves 30 dB above the active level
PADDING = 256  # zeros after the last entry, so that a fixed-size read stays in bounds
PAUSE_RADIUS = 10  # frames on each side, among which a pause has the least power
MAX_DEVICE_FRACTION = 0.25  # of the free device memory, that one store may take

NamedSignals = Iterable[tuple[str, np.ndarray]]


def find_pauses(signal: np.ndarray, sample_rate: int) -> np.ndarray:
    """The sample offsets of the local minima of power."""
    frames = split_frames(signal, sample_rate)
    if not len(frames):
        return np.zeros(0, int)
    power = torch.from_numpy(np.convolve(frames.var(1), np.ones(2))[None, :-1])
    minima = -F.max_pool1d(-power, 2 * PAUSE_RADIUS + 1, 1, PAUSE_RADIUS)
    return np.flatnonzero(power <= minima) * frames.shape[1]


class AudioStore:
    """The index of named signals, each at an active RMS of 1. It holds no samples, so it pickles cheaply."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        lengths = json.loads((directory / "index.json").read_text())
        self.names: list[str] = list(lengths)
        self.lengths = np.array(list(lengths.values()), int)
        self.starts = self.lengths.cumsum() - self.lengths
        self.pauses: np.ndarray = np.load(directory / "pauses.npy")
        """Sorted positions in the array of samples."""

    @classmethod
    def open_or_build(cls, directory: Path, generate: Callable[[], NamedSignals], sample_rate: int) -> Self:
        """Consecutive signals of one name are concatenated, and empty ones are dropped."""
        if directory.exists():
            return cls(directory)
        lengths: dict[str, int] = {}
        pauses, position = [], 0
        with atomic_write(directory) as temporary:
            temporary.mkdir()
            with (temporary / "samples.s16").open("wb") as file:
                for name, signal in generate():
                    if len(signal):
                        file.write((signal * FULL_SCALE).round().clip(-32767, 32767).astype("<i2").tobytes())
                        pauses.append(position + find_pauses(signal, sample_rate))
                        lengths[name] = lengths.get(name, 0) + len(signal)
                        position += len(signal)
                file.write(bytes(2 * PADDING))
            np.save(temporary / "pauses.npy", np.concatenate([*pauses, [position]]))
            (temporary / "index.json").write_text(json.dumps(lengths))
        return cls(directory)

    def __len__(self) -> int:
        return len(self.names)

    def map_samples(self) -> np.ndarray:
        return np.memmap(self.directory / "samples.s16", "<i2", "c")

    def load_samples(self, device: torch.device) -> Tensor:
        """All samples as int16: in the memory of a CUDA `device` if they fit, or else memory-mapped."""
        samples = torch.from_numpy(self.map_samples())
        if (
            device.type == "cuda"
            and samples.nbytes < MAX_DEVICE_FRACTION * torch.cuda.mem_get_info(device)[0]
        ):
            return samples.to(device)
        return samples

    def read_crop(self, entry: int, offset: int, length: int) -> np.ndarray:
        """`length` samples from `offset`, wrapping around at the end of the entry."""
        positions = self.starts[entry] + (offset + np.arange(length)) % self.lengths[entry]
        return self.map_samples()[positions] * np.float32(1 / FULL_SCALE)

    def snap_to_pause(self, entry: int, offset: int, max_distance: int) -> int:
        """The first offset from `offset` on that is a pause or the entry's end, within `max_distance`."""
        position = self.starts[entry] + offset % self.lengths[entry]
        pause = min(self.pauses[self.pauses.searchsorted(position)], self.starts[entry] + self.lengths[entry])
        return offset + min(int(pause - position), max_distance)


def _decode_file(path: Path, sample_rate: int) -> np.ndarray:
    return trim_and_level(read_mono(path, sample_rate)[0], sample_rate)


def decode_entries(entries: Entries, sample_rate: int) -> Iterator[tuple[str, np.ndarray]]:
    names = [name for name, paths in entries.items() for _ in paths]
    paths = [path for paths in entries.values() for path in paths]
    signals = parallel_map("decoding", partial(_decode_file, sample_rate=sample_rate), paths)
    return zip(names, signals, strict=True)


def _decode_clip_speech(clip: Clip, sample_rate: int) -> np.ndarray:
    return extract_channel_speech(clip.read(sample_rate)[0][None], sample_rate)[0]


def decode_speech(clips: Sequence[Clip], sample_rate: int) -> NamedSignals:
    """Each clip without its long pauses."""
    signals = parallel_map("decoding", partial(_decode_clip_speech, sample_rate=sample_rate), clips)
    return ((str(index), signal) for index, signal in enumerate(signals))


def _decode_file_channels(path: Path, sample_rate: int) -> list[np.ndarray]:
    channels, file_rate = read_channels(path)
    if not are_channels_separate(channels):
        raise DptsepError(f"{path}: expected one speaker per channel, but it is mono or ordinary stereo")
    return extract_channel_speech(soxr.resample(channels.T, file_rate, sample_rate).T, sample_rate)


def decode_channels(entries: Entries, sample_rate: int) -> NamedSignals:
    """A speaker per channel. A recording counts as a corpus, since its speakers are known to differ."""
    decode, paths = partial(_decode_file_channels, sample_rate=sample_rate), [p for (p,) in entries.values()]
    for index, signals in enumerate(parallel_map("decoding", decode, paths)):
        yield from ((f"{index}-{channel}", signal) for channel, signal in enumerate(signals))
