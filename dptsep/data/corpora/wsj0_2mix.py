"""wsj0-2mix (Hershey et al., 2016), from WSJ0 and MERL's lists."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dptsep.audio.finding import find_audio
from dptsep.data.corpora import tree
from dptsep.data.corpora.splits import Split, list_split
from dptsep.data.corpora.tables import parse_number
from dptsep.data.corpora.tree import Mode, Signals
from dptsep.data.directory import MAX_LIST_BYTES
from dptsep.errors import DptsepError, needs_extra
from dptsep.utils.files import read_text

SPLITS = ("tr", "cv", "tt")

Row = list[tuple[Path, float]]
"""The path and the level in dB of each source."""


class Wsj0:
    """WSJ0's utterances by name, from LDC's discs or from a converted copy, in any layout."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        # A `.wv2` is the same utterance through the second microphone.
        self.paths = {
            path.stem.lower(): path for path in find_audio(directory) if path.suffix.lower() != ".wv2"
        }

    def __getitem__(self, name: str) -> Path:
        if name.lower() not in self.paths:
            raise DptsepError(f"{self.directory}: WSJ0's utterance {name!r} is not there")
        return self.paths[name.lower()]


def measure_active_level(signal: np.ndarray, rate: int) -> float:
    """The power of speech while it is active: method B of ITU-T P.56, with VOICEBOX's defaults at 8 kHz."""
    with needs_extra("prepare"):
        from scipy.ndimage import maximum_filter1d
        from scipy.signal import iirdesign, lfilter, sosfilt

    # A Chebyshev II high-pass of order 5, which is 0.25 dB down at 200 Hz and 50 dB down in the stop band.
    high_pass = iirdesign(200, 75, 0.25, 50, ftype="cheby2", output="sos", fs=rate)
    filtered = sosfilt(high_pass, np.pad(signal, (0, round(0.35 * rate))))
    decay, hangover, margin_db = np.exp(-1 / (0.03 * rate)), round(0.2 * rate) | 1, 15.9
    envelope = lfilter([(1 - decay) ** 2], [1, -2 * decay, decay**2], np.abs(filtered))
    held_power = np.sort(maximum_filter1d(envelope**2, hangover, mode="constant", origin=hangover // 2))
    thresholds = 2.0 ** (np.floor(np.log2(held_power[-1])) - np.arange(20))
    active_counts = len(held_power) - held_power.searchsorted(thresholds)
    levels_db = 10 * np.log10(filtered @ filtered / active_counts)
    # The level is the one that lies `margin_db` above its own threshold.
    return float(10 ** (np.interp(margin_db, levels_db - 10 * np.log10(thresholds), levels_db) / 10))


@dataclass(frozen=True)
class Wsj0Mix:
    root: Path
    rate: int
    mode: Mode

    def mix(self, row: Row) -> tuple[Signals, None]:
        sources = []
        for path, decibels in row:
            if not (signal := tree.first_channel(path)).any():
                raise DptsepError(f"{path}: is silent")
            level = measure_active_level(tree.resample(signal, 8000), 8000)  # for both rates, as MERL does
            sources.append(tree.resample(signal, self.rate) * (10 ** (decibels / 20) / level**0.5))
        aligned = tree.to_one_length(sources, self.mode)
        aligned *= 0.9 / max(np.abs(aligned).max(), np.abs(aligned.sum(0)).max())
        return tree.numbered(aligned) | {"mix": aligned.sum(0)}, None

    def make(self, split: str, wsj0: Wsj0, lists: Path, jobs: int | None) -> None:
        path, rows = lists / f"mix_2_spk_{split}.txt", {}
        for line, text in enumerate(read_text(path, MAX_LIST_BYTES).splitlines(), 1):
            if len(fields := text.split()) not in (0, 4):
                raise DptsepError(f"{path}:{line}: a line is a path, its dB, a path and its dB")
            if fields:
                pairs = [(Path(name).stem, decibels) for name, decibels in (fields[:2], fields[2:])]
                parts = [(wsj0[name], parse_number(decibels, f"{path}:{line}")) for name, decibels in pairs]
                rows["_".join(map("_".join, pairs))] = parts
        directory = tree.get_variant_directory(self.root, self.rate, self.mode) / split
        output = Split(directory, ("mix", "s1", "s2"), self.rate, "PCM_16")
        if output.is_official_copy():
            return
        paths = [path for row in rows.values() for path, _ in row]  # The levels are part of the ids.
        output.write(rows, self.mix, {"speech": output.fingerprint_inputs("speech", list(rows), paths)}, jobs)

    def write_data(self, split: str, data: Path) -> None:
        list_split(
            tree.get_variant_directory(self.root, self.rate, self.mode) / split,
            "mix",
            ("s1", "s2"),
            data / split,
        )
