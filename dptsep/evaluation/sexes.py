"""The speakers' sexes, and LibriMix's scores by the sexes of a mixture."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

from dptsep.data.directory import read_table
from dptsep.errors import DptsepError
from dptsep.evaluation.results import Values
from dptsep.scoring.metrics import ScoreTable


def read_sexes(path: Path) -> dict[str, str]:
    """Lines of a speaker and `F` or `M`, as in Kaldi's `spk2gender`."""
    table = read_table(path)
    for line in table.values():
        if line.entry.upper() not in ("F", "M"):
            raise DptsepError(f"{line.origin}: expected a speaker and F or M")
    return {speaker: line.entry.upper() for speaker, line in table.items()}


def group_by_sexes(table: ScoreTable, sexes: Mapping[str, str]) -> dict[str, Values]:
    """The mean SI-SNRi of `F + F`, `F + M`, ... An id is `<speaker>-..._<speaker>-...`, as in LibriMix."""
    groups: dict[str, list[float]] = {}
    for key, row in table.items():
        speakers = [utterance.partition("-")[0] for utterance in key.split("_")]
        if unlisted := [speaker for speaker in speakers if speaker not in sexes]:
            raise DptsepError(f"the list of sexes has no line for speaker {unlisted[0]!r} of {key!r}")
        if "si_snri" in row.values:
            label = " + ".join(sorted(sexes[speaker] for speaker in speakers))
            groups.setdefault(label, []).append(row.values["si_snri"])
    return {
        label: {"count": len(values), "si_snri": fmean(values)} for label, values in sorted(groups.items())
    }
