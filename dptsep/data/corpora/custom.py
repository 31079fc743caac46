"""A user's own recordings: directories of speakers to mix, or mixtures that are ready."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, product, takewhile
from pathlib import Path

import numpy as np

from dptsep.audio.finding import find_audio
from dptsep.audio.reader import read_mono
from dptsep.data.corpora import tree
from dptsep.data.corpora.splits import Split, list_split, match_recordings
from dptsep.data.corpora.tree import Mode, Signals
from dptsep.data.directory import Clip, Utterance
from dptsep.data.speakers import Entries, find_speakers, trim_and_level
from dptsep.errors import DptsepError

SPLITS = ("train", "valid", "test")
MIXTURE_KINDS = ("mix", "mix_clean", "mix_both")
LEVEL_DB = 5  # the largest difference between two voices
LONGEST = 20  # seconds of a recording that go into one mixture

Row = list[tuple[Path, float, float]]
"""Each source's path, gain, and where to cut it if it is long (0 to 1)."""


def split_speakers(source: Path, speakers: int) -> dict[str, Entries]:
    """By the subdirectories `train`, `valid` and `test`, or else at random, eight to one to one."""
    if (source / "train").is_dir():
        splits = {split: find_speakers([source / split]) for split in SPLITS}
    else:
        everyone = find_speakers([source])
        names, held = (
            np.random.default_rng(0).permutation(sorted(everyone)),
            max(len(everyone) // 10, speakers),
        )
        groups = (names[2 * held :], names[:held], names[held : 2 * held])
        splits = {
            split: {str(name): everyone[name] for name in sorted(group)}
            for split, group in zip(SPLITS, groups)
        }
    if any(len(entries) < speakers for entries in splits.values()):
        raise DptsepError(
            f"{source}: needs {speakers} directories of speakers for each of {', '.join(SPLITS)}"
        )
    return splits


@dataclass(frozen=True)
class Custom:
    root: Path
    speakers: int
    rate: int
    mode: Mode

    def mix(self, row: Row) -> tuple[Signals, None]:
        sources = []
        for path, gain, cut in row:
            if not len(signal := trim_and_level(read_mono(path, self.rate)[0], self.rate)):
                raise DptsepError(f"{path}: is silent")
            start = round(cut * max(len(signal) - LONGEST * self.rate, 0))
            sources.append(signal[start : start + LONGEST * self.rate] * gain)
        aligned = tree.to_one_length(sources, self.mode)
        aligned *= 0.9 / max(np.abs(aligned).max(), np.abs(aligned.sum(0)).max())
        return tree.numbered(aligned) | {"mix": aligned.sum(0)}, None

    def make(self, source: Path, mixture_count: int, jobs: int | None) -> None:
        """`mixture_count` for training, and a tenth as many each for validation and testing."""
        scanned = [source / split for split in SPLITS] if (source / "train").is_dir() else [source]
        for split, directory in product(SPLITS, scanned):
            if (self.root / split).resolve().is_relative_to(directory.resolve()):
                raise DptsepError(
                    f"--mixtures ({self.root}) is within --source ({source}), where mixtures would be read "
                    "as speakers; choose a directory outside it"
                )
        kinds = ["mix", *(f"s{index + 1}" for index in range(self.speakers))]
        for seed, (split, entries) in enumerate(split_speakers(source, self.speakers).items()):
            row_count = mixture_count if split == "train" else math.ceil(mixture_count / 10)
            rng, recordings = np.random.default_rng(seed), list(entries.values())
            rows = {f"{split}{index:06}": self._sample_row(recordings, rng) for index in range(row_count)}
            parameters = [self.mode, [[part[1:] for part in row] for row in rows.values()]]
            output = Split(self.root / split, kinds, self.rate, "PCM_16")
            paths = [path for row in rows.values() for path, _, _ in row]
            output.write(
                rows, self.mix, {"speech": output.fingerprint_inputs("speech", parameters, paths)}, jobs
            )

    def _sample_row(self, recordings: Sequence[Sequence[Path]], rng: np.random.Generator) -> Row:
        chosen = [recordings[index] for index in rng.choice(len(recordings), self.speakers, replace=False)]
        return [
            (paths[int(rng.integers(len(paths)))], 10 ** (rng.uniform(0, LEVEL_DB) / 20), rng.random())
            for paths in chosen
        ]


def _find_kinds(split: Path) -> tuple[str, list[str]]:
    """The directory names of the mixtures and of the sources."""
    sources = takewhile(lambda name: (split / name).is_dir(), (f"s{index}" for index in count(1)))
    return next((name for name in MIXTURE_KINDS if find_audio(split / name)), "mix"), list(sources)


def read_mixture_tree(split: Path) -> list[Utterance]:
    """The utterances of a directory that holds `mix`, `s1`, `s2`, ..."""
    return [
        Utterance(
            key, Clip(str(mixture), str(mixture)), tuple(Clip(str(path), str(path)) for path in sources)
        )
        for key, mixture, sources in match_recordings(split, *_find_kinds(split))
    ]


def write_data(root: Path, data: Path) -> None:
    """`root` is one split, which becomes `data`, or holds splits, which become subdirectories of `data`."""
    splits = [root] if (root / "s1").is_dir() else sorted(path.parent for path in root.glob("[!.]*/s1"))
    if not splits:
        raise DptsepError(f"{root}: holds no directories mix, s1, s2, ..., nor do its subdirectories")
    for split in splits:
        list_split(split, *_find_kinds(split), data / split.relative_to(root))
