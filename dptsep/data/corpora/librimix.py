"""LibriMix (Cosentino et al., 2020), from LibriSpeech, WHAM!'s noise and the official lists."""

import csv
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
import soxr

from dptsep.data.corpora import tree
from dptsep.data.corpora.splits import Split, list_split
from dptsep.data.corpora.tables import parse_number, read_csv
from dptsep.data.corpora.tree import Mode, Signals
from dptsep.errors import DptsepError

SPLITS = {
    "train-100": "train-clean-100",
    "train-360": "train-clean-360",
    "dev": "dev-clean",
    "test": "test-clean",
}
CROSS_FADE = 8001  # samples over which a short noise is joined to itself
FILTER_REACH = 64  # samples beyond a cut that resampling still looks at

Part = tuple[str, float]
"""A path and a gain."""
Row = tuple[list[Part], Part]
"""The sources and the noise."""
Metadata = tuple[int, dict[str, list[float]]]
"""A length, and for each kind of mixture the SNRs of its parts."""


def read_list(path: Path, speakers: int) -> dict[str, Row]:
    parts = [f"source_{index + 1}" for index in range(speakers)] + ["noise"]
    columns = ["mixture_ID"] + [f"{part}_{field}" for part in parts for field in ("path", "gain")]
    rows: dict[str, Row] = {}
    for row in read_csv(path, columns):
        if not re.fullmatch(r"\w[\w.-]*", key := row["mixture_ID"]):
            raise DptsepError(f"{path}: {key!r} cannot name a file")
        *sources, noise = [(row[f"{part}_path"], parse_number(row[f"{part}_gain"], path)) for part in parts]
        if rows.setdefault(key, (sources, noise)) != (sources, noise):
            raise DptsepError(f"{path}: two different rows have the mixture_ID {key!r}")
    return rows


def find_noise(path: Path) -> tuple[Path, int]:
    """The file to read, and its speed in tenths. The training lists name copies at other speeds."""
    if not path.exists() and (copy := re.fullmatch(r"(.*)sp(08|12)\.wav", path.name)):
        return path.with_name(f"{copy[1]}.wav"), int(copy[2])
    return path, 10


def read_noise(path: Path, length: int) -> np.ndarray:
    """Exactly `length` samples."""
    original_path, speed = find_noise(path)
    if original_path == path:
        noise = tree.first_channel(path, length)
    else:
        noise = soxr.resample(tree.first_channel(original_path), speed, 10)
    if len(noise) < min(length, CROSS_FADE + 1):
        raise DptsepError(f"{path}: too short to be repeated")
    looped = noise
    while len(looped) < length:
        fade = np.hanning(2 * CROSS_FADE - 1)[:CROSS_FADE]
        joint = looped[-CROSS_FADE:] * fade[::-1] + noise[:CROSS_FADE] * fade
        looped = np.concatenate([looped[:-CROSS_FADE], joint, noise[CROSS_FADE:]], dtype=np.float32)
    return looped[:length]


@dataclass(frozen=True)
class LibriMix:
    root: Path
    """The directory that holds `wav8k` and `wav16k`."""
    speakers: int
    rate: int
    mode: Mode
    librispeech: Path = Path()
    noise: Path | None = None

    @property
    def directory(self) -> Path:
        return tree.get_variant_directory(self.root, self.rate, self.mode)

    @property
    def sources(self) -> list[str]:
        return [f"s{index + 1}" for index in range(self.speakers)]

    @property
    def mixtures(self) -> dict[str, list[str]]:
        """The parts of each kind of mixture."""
        noisy = {"mix_both": [*self.sources, "noise"], "mix_single": ["s1", "noise"]}
        return {"mix_clean": self.sources} | (noisy if self.noise else {})

    def mix(self, row: Row) -> tuple[Signals, Metadata]:
        sources, (noise, noise_gain) = row
        paths = [self.librispeech / path for path, _ in sources]
        lengths = [_length(path) for path in paths]
        # In `min` mode most of the longer source would be decoded only to be thrown away.
        needed = min(max(lengths), min(lengths) + FILTER_REACH) if self.mode == "min" else max(lengths)
        parts = [tree.first_channel(path, needed) * gain for path, (_, gain) in zip(paths, sources)]
        if self.noise:
            parts.append(read_noise(self.noise / noise, max(lengths))[:needed] * noise_gain)
        aligned = tree.to_one_length([tree.resample(part, self.rate) for part in parts], self.mode)
        signals, snrs = dict(zip([*self.sources, "noise"], aligned)), {}
        for kind, names in self.mixtures.items():
            signals[kind] = mixture = sum((signals[name] for name in names[1:]), signals[names[0]])
            snrs[kind] = [_snr(signals[name], mixture - signals[name]) for name in names]
        return signals, (aligned.shape[1], snrs)

    def make(self, split: str, lists: Path, jobs: int | None) -> None:
        rows = read_list(lists / f"libri{self.speakers}mix_{SPLITS[split]}.csv", self.speakers)
        kinds = [*self.sources, *self.mixtures] + ["noise"] * bool(self.noise)
        output = Split(self.directory / split, kinds, self.rate, "PCM_16")
        if output.is_official_copy():
            return
        speech = {key: sources for key, (sources, _) in rows.items()}
        speech_paths = [self.librispeech / path for sources in speech.values() for path, _ in sources]
        provenance = {"speech": output.fingerprint_inputs("speech", speech, speech_paths)}
        if self.noise:  # A separate key, so that a split with noise also serves a request without.
            noises = [noise for _, noise in rows.values()]
            noise_paths = [find_noise(self.noise / path)[0] for path, _ in noises]
            provenance["noise"] = output.fingerprint_inputs("noise", noises, noise_paths)
        output.write(rows, self.mix, provenance, jobs, partial(self._write_metadata, split))

    def _write_metadata(self, split: str, staging: Path, metadata: dict[str, Metadata]) -> None:
        """The tables that the official script leaves, and that Asteroid's loader reads."""
        directory = (self.directory / split).absolute()
        (staging / "metadata").mkdir()
        for kind, names in self.mixtures.items():
            titles = [name if name == "noise" else f"source_{name[1:]}" for name in names]
            tables: dict[str, list[list[object]]] = {
                "mixture": [["mixture_ID", "mixture_path", *(f"{title}_path" for title in titles), "length"]],
                "metrics": [["mixture_ID", *(f"{title}_SNR" for title in titles)]],
            }
            for key, (length, snrs) in metadata.items():
                paths = [f"{directory}/{name}/{key}.wav" for name in (kind, *names)]
                tables["mixture"].append([key, *paths, length])
                tables["metrics"].append([key, *snrs[kind]])
            for name, table in tables.items():
                path = staging / "metadata" / f"{name}_{split}_{kind}.csv"
                with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
                    csv.writer(file, lineterminator="\n").writerows(table)

    def write_data(self, split: str, kind: str, data: Path) -> None:
        list_split(
            self.directory / split, kind, self.sources[: 1 if kind == "mix_single" else None], data / split
        )


def _length(path: Path) -> int:
    try:
        return soundfile.info(path).frames
    except soundfile.LibsndfileError:
        return len(tree.first_channel(path))  # which says what is wrong


def _snr(signal: np.ndarray, rest: np.ndarray) -> float:
    return float(10 * np.log10(signal @ signal / (rest @ rest + 1e-10 * len(rest)) + 1e-10))
