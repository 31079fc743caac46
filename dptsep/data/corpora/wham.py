"""WHAM! (Wichern et al., 2019): wsj0-2mix with noise, at the gains that come with the noise."""

import pickle
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from dptsep.audio.blocks import fit_length
from dptsep.data.corpora import tree
from dptsep.data.corpora.splits import Split, list_split
from dptsep.data.corpora.tree import Mode, Signals
from dptsep.data.corpora.wsj0_2mix import Wsj0
from dptsep.errors import DptsepError


class Row(NamedTuple):
    key: str
    paths: tuple[Path, Path]
    gains: list[float]
    """Those of wsj0-2mix, after which its sources were rounded to 16 bits."""
    speech_gain: float
    noise: Path
    noise_gain: float
    start: int
    """Where the speech starts in the noise, at 16 kHz."""
    room: tuple[float, ...] = ()


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        allowed = {"ndarray": np.ndarray, "dtype": np.dtype, "_reconstruct": np.empty(0).__reduce__()[0]}
        if not module.startswith("numpy") or name not in allowed:
            raise pickle.UnpicklingError(f"{module}.{name} is no part of an array")
        return allowed[name]


def read_arrays(path: Path, names: list[str]) -> list[list[Any]]:
    """From an `.npz`, in which an array of names may be a pickle. No code from it is run."""
    arrays = []
    try:
        with zipfile.ZipFile(path) as archive:
            for name in names:
                with archive.open(f"{name}.npy") as file:
                    np.lib.format.read_magic(file)
                    if np.lib.format.read_array_header_1_0(file)[2].hasobject:
                        arrays.append(_ArraysOnly(file).load().tolist())
                    else:
                        file.seek(0)
                        arrays.append(np.load(file).tolist())
    except (zipfile.BadZipFile, KeyError, ValueError, pickle.UnpicklingError) as error:
        raise DptsepError(f"{path}: not WHAM!'s table of gains: {error}") from None
    return arrays


@dataclass(frozen=True)
class Wham:
    root: Path
    rate: int
    mode: Mode

    SUFFIXES: ClassVar[tuple[str, ...]] = ("",)
    """Of the directories of each version of the speech. The first holds the targets."""

    def rows(self, split: str, wsj0: Wsj0, noise: Path) -> list[Row]:
        gains = [
            f"scaling_{name}_{self.rate // 1000}k_{self.mode}"
            for name in ("wsjmix", "wham_speech", "wham_noise")
        ]
        table = read_arrays(
            noise / "metadata" / f"scaling_{split}.npz", ["utterance_id", *gains, "speech_start_sample_16k"]
        )
        rows = []
        for name, pair, speech_gain, noise_gain, start in zip(*table):
            first, _, second, _ = Path(name).stem.split("_")
            paths = (wsj0[first], wsj0[second])
            rows.append(
                Row(Path(name).stem, paths, pair, speech_gain, noise / split / name, noise_gain, int(start))
            )
        return rows

    def versions(self, row: Row, sources: list[np.ndarray], length: int) -> list[np.ndarray]:
        """The speech (2, length) for each of SUFFIXES."""
        return [np.stack([fit_length(source, length) for source in sources])]

    def mix(self, row: Row) -> tuple[Signals, None]:
        sources = [
            np.round(tree.resample(tree.first_channel(path).astype(float), self.rate) * gain * 2**15)
            / 2**15
            * row.speech_gain
            for path, gain in zip(row.paths, row.gains)
        ]
        noise = tree.resample(tree.first_channel(row.noise), self.rate) * row.noise_gain
        lead = row.start * self.rate // 16000
        if self.mode == "min":  # The noise is cut to the speech; in `max` the speech is set into the noise.
            noise, lead = noise[lead : lead + min(map(len, sources))], 0
        signals = {"noise": noise}
        for suffix, speech in zip(self.SUFFIXES, self.versions(row, sources, len(noise) - lead)):
            placed = np.pad(speech, ((0, 0), (lead, 0)))
            signals |= tree.numbered(placed, suffix) | tree.noisy_mixtures(placed, noise, suffix)
        return signals, None

    def make(self, split: str, rows: list[Row], jobs: int | None) -> None:
        names = ("s1", "s2", "mix_clean", "mix_both", "mix_single")
        kinds = ["noise", *(name + suffix for name in names for suffix in self.SUFFIXES)]
        directory = tree.get_variant_directory(self.root, self.rate, self.mode) / split
        output = Split(directory, kinds, self.rate, "FLOAT")
        if output.is_official_copy():
            return
        parameters = [
            (row.key, row.gains, row.speech_gain, row.noise_gain, row.start, row.room) for row in rows
        ]
        paths = [path for row in rows for path in (*row.paths, row.noise)]
        provenance = {"inputs": output.fingerprint_inputs("inputs", parameters, paths)}
        output.write({row.key: row for row in rows}, self.mix, provenance, jobs)

    def write_data(self, split: str, kind: str, data: Path) -> None:
        sources = [name + self.SUFFIXES[0] for name in (["s1"] if "single" in kind else ["s1", "s2"])]
        list_split(
            tree.get_variant_directory(self.root, self.rate, self.mode) / split, kind, sources, data / split
        )
