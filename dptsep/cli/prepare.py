"""`dptsep prepare CORPUS`

Every corpus takes the same two steps. Given its sources, it makes the mixtures under `--mixtures`. Given
`--data`, it lists the mixtures that are there, its own or the official scripts', as data directories.
"""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from dptsep.cli.common import CommandGroup, Jobs, print_message
from dptsep.errors import DptsepError

app = typer.Typer(
    cls=CommandGroup,
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Make a corpus's mixtures and data directories.",
)

Mixtures = Annotated[Path, Option(help="The tree of mixtures: made here, or made by the official scripts.")]
Data = Annotated[Path | None, Option(help="Where to write a data directory for each split.")]
Rate = Annotated[Literal["8k", "16k"], Option()]
Mode = Annotated[Literal["min", "max"], Option(help="Cut to the shortest source, or pad to the longest.")]
Splits = Annotated[list[str] | None, Option("--split", help="Only this split; may repeat.")]
Wsj0Directory = Annotated[Path | None, Option("--wsj0", help="WSJ0, to make the mixtures from.")]
Noise = Annotated[Path | None, Option(help="WHAM!'s wham_noise directory.")]
Lists = Annotated[Path | None, Option(help="The directory of the official lists.")]
Kind = Annotated[
    Literal["clean", "both", "single"], Option(help="The mixtures to list: both and single have noise.")
]

RATES = {"8k": 8000, "16k": 16000}


def _plan(
    splits: list[str] | None, known: Collection[str], source: Path | None, data: Path | None
) -> Collection[str]:
    if not source and not data:
        raise DptsepError("nothing to do: name the corpus's sources to make mixtures, or --data to list them")
    if unknown := [split for split in splits or () if split not in known]:
        raise DptsepError(f"unknown split {unknown[0]!r}; choose from {', '.join(known)}")
    return splits or known


def _given(directory: Path | None, option: str) -> Path:
    if directory is None:
        raise DptsepError(f"making these mixtures needs {option}")
    return directory


@app.command()
def librimix(
    mixtures: Mixtures,
    data: Data = None,
    librispeech: Annotated[Path | None, Option(help="LibriSpeech, to make the mixtures from.")] = None,
    lists: Lists = None,
    noise: Noise = None,
    speakers: Annotated[int, Option(min=2, max=3)] = 2,
    rate: Rate = "8k",
    mode: Mode = "min",
    kind: Kind = "clean",
    splits: Splits = None,
    jobs: Jobs = None,
) -> None:
    """Libri2Mix or Libri3Mix. Splits: train-100, dev, test, and on request train-360."""
    from dptsep.data.corpora.librimix import SPLITS, LibriMix

    if librispeech and kind != "clean":
        _given(noise, "--noise")
    corpus = LibriMix(mixtures, speakers, RATES[rate], mode, librispeech or Path(), noise)
    for split in _plan(splits or ["train-100", "dev", "test"], SPLITS, librispeech, data):
        if librispeech:
            corpus.make(split, _given(lists, "--lists"), jobs)
        if data:
            corpus.write_data(split, f"mix_{kind}", data)


@app.command("wsj0_2mix")
def wsj0_2mix(
    mixtures: Mixtures,
    data: Data = None,
    wsj0: Wsj0Directory = None,
    lists: Lists = None,
    rate: Rate = "8k",
    mode: Mode = "min",
    splits: Splits = None,
    jobs: Jobs = None,
) -> None:
    """wsj0-2mix. Splits: tr, cv, tt."""
    from dptsep.data.corpora.wsj0_2mix import SPLITS, Wsj0, Wsj0Mix

    corpus = Wsj0Mix(mixtures, RATES[rate], mode)
    for split in _plan(splits, SPLITS, wsj0, data):
        if wsj0:
            corpus.make(split, Wsj0(wsj0), _given(lists, "--lists"), jobs)
        if data:
            corpus.write_data(split, data)


@app.command()
def wham(
    mixtures: Mixtures,
    data: Data = None,
    wsj0: Wsj0Directory = None,
    noise: Noise = None,
    rate: Rate = "8k",
    mode: Mode = "min",
    kind: Kind = "both",
    splits: Splits = None,
    jobs: Jobs = None,
) -> None:
    """WHAM!. Splits: tr, cv, tt."""
    from dptsep.data.corpora.wham import Wham
    from dptsep.data.corpora.wsj0_2mix import SPLITS, Wsj0

    corpus = Wham(mixtures, RATES[rate], mode)
    for split in _plan(splits, SPLITS, wsj0, data):
        if wsj0:
            corpus.make(split, corpus.rows(split, Wsj0(wsj0), _given(noise, "--noise")), jobs)
        if data:
            corpus.write_data(split, f"mix_{kind}", data)


@app.command()
def whamr(
    mixtures: Mixtures,
    data: Data = None,
    wsj0: Wsj0Directory = None,
    noise: Noise = None,
    lists: Lists = None,
    rate: Rate = "8k",
    mode: Mode = "min",
    kind: Kind = "both",
    room: Annotated[Literal["reverb", "anechoic"], Option(help="The mixtures to list.")] = "reverb",
    splits: Splits = None,
    jobs: Jobs = None,
) -> None:
    """WHAMR!, with the anechoic sources as targets. Splits: tr, cv, tt."""
    from dptsep.data.corpora.whamr import Whamr
    from dptsep.data.corpora.wsj0_2mix import SPLITS, Wsj0

    corpus = Whamr(mixtures, RATES[rate], mode)
    for split in _plan(splits, SPLITS, wsj0, data):
        if wsj0:
            rows = corpus.rows(split, Wsj0(wsj0), _given(noise, "--noise"))
            corpus.make(split, corpus.with_rooms(rows, split, _given(lists, "--lists")), jobs)
        if data:
            corpus.write_data(split, f"mix_{kind}_{room}", data)


@app.command("harper_valley")
def harper_valley(
    mixtures: Annotated[Path, Option(help="Where to write a directory of calls for each split.")],
    source: Annotated[Path, Option(help="A checkout of the corpus's repository.")],
    splits: Splits = None,
    jobs: Jobs = None,
) -> None:
    """Harper Valley's calls, with one speaker on each channel. Splits: train, valid, test."""
    from dptsep.data.corpora.harper_valley import SPEAKER_IDS, HarperValley

    for split in _plan(splits, SPEAKER_IDS, source, None):
        written_count, dropped_count = HarperValley(source).write_split(split, mixtures / split, jobs)
        print_message(f"{split}: {written_count} calls; {dropped_count} more are out of sync and dropped")


@app.command()
def custom(
    mixtures: Annotated[
        Path, Option(help="Directories mix, s1, s2, ..., or a subdirectory of those for each split.")
    ],
    data: Data = None,
    source: Annotated[Path | None, Option(help="A directory of speakers, to make the mixtures from.")] = None,
    count: Annotated[int, Option(min=1, help="Training mixtures; valid and test get a tenth.")] = 5000,
    speakers: Annotated[int, Option(min=1, max=20, help="In each mixture.")] = 2,
    rate: Rate = "16k",
    mode: Mode = "min",
    jobs: Jobs = None,
) -> None:
    """Your own directories of speakers, or ready mixtures."""
    from dptsep.data.corpora.custom import Custom, write_data

    _plan(None, (), source, data)
    if source:
        Custom(mixtures, speakers, RATES[rate], mode).make(source, count, jobs)
    if data:
        write_data(mixtures, data)
