"""Make a folder of speakers from a Common Voice release, leaving out clips with a noisy background."""

import csv
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from dptsep.audio.reader import read_mono

RATE, FRAME = 16000, 320
QUIET_DB = 40


def is_clean(clip: Path) -> bool:
    """Whether its quietest tenth is far below its speech."""
    signal = read_mono(clip, RATE)[0]
    power = signal[: len(signal) // FRAME * FRAME].reshape(-1, FRAME).var(1)
    floor, speech = np.percentile(power, (10, 90))
    return speech > floor * 10 ** (QUIET_DB / 10)


def main(
    languages: Annotated[list[Path], typer.Argument(help="Folders with validated.tsv and clips.")],
    out: Annotated[Path, typer.Option(help="Gets a folder of links for each speaker.")],
    fewest_clips: int = 1,
) -> None:
    speakers = defaultdict(list)
    for language in languages:
        with (language / "validated.tsv").open(encoding="utf-8") as table:
            for row in csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE):
                speakers[row["client_id"][:12]].append(language.resolve() / "clips" / row["path"])
    for name, clips in speakers.items():
        if len(clips) >= fewest_clips and len(clean := list(filter(is_clean, clips))) >= fewest_clips:
            (out / f"cv-{name}").mkdir(parents=True)
            for clip in clean:
                (out / f"cv-{name}" / clip.name).symlink_to(clip)


if __name__ == "__main__":
    typer.run(main)
