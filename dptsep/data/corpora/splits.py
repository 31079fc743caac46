"""One split of a mixture tree: `<split>/<kind>/<id>.wav`, where a kind is `mix`, `s1`, `noise`, ..."""

import hashlib
import io
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from dptsep.audio.finding import find_audio
from dptsep.data.corpora.tree import Signals
from dptsep.data.directory import write_directory
from dptsep.errors import DptsepError, needs_extra
from dptsep.utils.fingerprints import fingerprint_files
from dptsep.utils.outputs import RECORD_DIRECTORY, OutputSet
from dptsep.utils.parallel import parallel_map

LEGACY_STAMP = "made-by-dptsep"  # Release 0.1's record: the kinds that it wrote, then a digest.


@dataclass(frozen=True)
class Split:
    directory: Path
    kinds: Sequence[str]
    sample_rate: int
    subtype: str

    def _get_outputs(self, ids: Iterable[str] = ()) -> OutputSet:
        """Rooted in the parent, since LibriMix's `metadata` directory is beside the splits."""
        find_legacy_files = partial(self._find_legacy_files, set(ids))
        return OutputSet(
            self.directory.parent, self.directory.name, overwrite=True, find_legacy_files=find_legacy_files
        )

    def _find_legacy_files(self, ids: set[str]) -> list[Path]:
        stamp, split = self.directory / LEGACY_STAMP, self.directory.name
        if not stamp.is_file():
            return []
        directories = [
            self.directory / kind for kind in stamp.read_text().split()[:-1] if kind.isidentifier()
        ]

        def is_generated(path: Path) -> bool:
            if path.stem in ids or re.fullmatch(rf"{re.escape(split)}\d{{6}}", path.stem):
                return True
            is_in_every_kind = all((directory / path.name).exists() for directory in directories)
            return is_in_every_kind and path.stat().st_ctime <= stamp.stat().st_ctime

        paths = [path for directory in directories for path in directory.glob("*.wav") if is_generated(path)]
        return [stamp, *paths, *self.directory.parent.glob(f"metadata/m*_{split}_mix_*.csv")]

    def find_foreign_kinds(self) -> list[str]:
        """The kinds that have recordings although dptsep has never written this split."""
        if (self.directory / LEGACY_STAMP).exists() or self._get_outputs().record_path.exists():
            return []
        return [kind for kind in self.kinds if find_audio(self.directory / kind)]

    def is_official_copy(self) -> bool:
        return len(self.find_foreign_kinds()) == len(self.kinds)

    def fingerprint_inputs(self, name: str, parameters: object, paths: Iterable[Path]) -> str:
        """A digest of JSON `parameters`, and of the content of `paths` in their order."""
        cache_path = self.directory.parent / RECORD_DIRECTORY / f"{self.directory.name}-{name}.json"
        values = [self.sample_rate, parameters, fingerprint_files(paths, cache_path)]
        return hashlib.sha256(json.dumps(values).encode()).hexdigest()

    def write[Row, Metadata](
        self,
        rows: Mapping[str, Row],
        mix: Callable[[Row], tuple[Signals, Metadata]],
        provenance: dict[str, str],
        jobs: int | None,
        write_metadata: Callable[[Path, dict[str, Metadata]], None] | None = None,
    ) -> None:
        """Mix each row, unless the split is intact and was made from at least `provenance`.

        `write_metadata` gets the directory that becomes the split's parent, and what `mix` returned by id.
        """
        outputs = self._get_outputs(rows)
        with outputs.lock():
            if foreign_kinds := self.find_foreign_kinds():
                raise DptsepError(
                    f"{self.directory / foreign_kinds[0]}: holds recordings that dptsep did not make; "
                    "choose another --mixtures"
                )
            recorded = outputs.get_provenance() or {}
            if provenance.items() <= recorded.items() and outputs.is_current(recorded):
                return
            paths = [self.directory / kind / f"{key}.wav" for kind in self.kinds for key in rows]
            # An earlier file that was edited would stay, and be listed with the new mixtures.
            outputs.check([*paths, *outputs.get_paths()])
            with outputs.write(provenance) as staging:
                for kind in self.kinds:
                    (staging / self.directory.name / kind).mkdir(parents=True)
                write_row = partial(self._write_row, mix, staging / self.directory.name)
                metadata = list(parallel_map("mixing", write_row, list(rows.items()), jobs))
                if write_metadata:
                    write_metadata(staging, dict(zip(rows, metadata)))

    def _write_row[Row, Metadata](
        self, mix: Callable[[Row], tuple[Signals, Metadata]], directory: Path, item: tuple[str, Row]
    ) -> Metadata:
        with needs_extra("prepare"):
            from scipy.io import wavfile

        key, row = item
        signals, metadata = mix(row)
        for kind in self.kinds:
            samples = signals[kind].astype(np.float32, copy=False)
            if self.subtype == "PCM_16":  # rounded down, as by libsndfile in the official scripts
                samples = np.floor(samples * 2**15).clip(-(2**15), 2**15 - 1).astype(np.int16)
            file = io.BytesIO()  # so that Python reports a full disk, with its reason
            wavfile.write(file, self.sample_rate, samples)
            (directory / kind / f"{key}.wav").write_bytes(file.getbuffer())
        return metadata


def match_recordings(
    directory: Path, mixture_kind: str, source_kinds: Sequence[str]
) -> list[tuple[str, Path, list[Path]]]:
    """The id, the mixture and the sources of each utterance. Files match by name, in any format."""
    tables: list[dict[str, Path]] = []
    for kind_directory in (directory / kind for kind in (mixture_kind, *source_kinds)):
        if not (paths := find_audio(kind_directory)):
            raise DptsepError(f"{kind_directory}: no recordings found")
        names = (" ".join(path.relative_to(kind_directory).with_suffix("").parts) for path in paths)
        tables.append({"_".join(name.split()): path for name, path in zip(names, paths)})
        if len(tables[-1]) < len(paths):
            raise DptsepError(f"{kind_directory}: two recordings would get the same id; rename one")
        if missing := tables[0].keys() - tables[-1].keys():
            raise DptsepError(f"{kind_directory}: has no recording for the mixture {min(missing)!r}")
    return [(key, path, [table[key] for table in tables[1:]]) for key, path in tables[0].items()]


def list_split(directory: Path, mixture_kind: str, source_kinds: Sequence[str], data_directory: Path) -> None:
    """Write the data directory of one split."""
    write_directory(data_directory, match_recordings(directory, mixture_kind, source_kinds), directory)
