"""`dptsep evaluate BENCHMARK`: each prints JSON, which `dptsep evaluate tables` turns into Markdown."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from dptsep.cli.common import Device, Model, Precision
from dptsep.errors import DptsepError, needs_extra
from dptsep.utils.progress import progress_bar

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Measure a model for its card.")

Sexes = Annotated[Path, Argument(help="Lines of a speaker and F or M.")]
OracleCount = Annotated[bool, Option("--oracle-count", help="Tell the separator the number of speakers.")]


def _collect_cases[T](cases: Iterable[T], count: int | None = None) -> list[T]:
    with progress_bar() as bar:
        return list(bar.track(cases, count, description="evaluating"))


def _print_evaluation(context: typer.Context, **fields: Any) -> None:
    """The command's name and arguments are stored with its results."""
    with needs_extra("evaluate"):
        from dptsep.evaluation.results import Evaluation

    print(Evaluation(kind=context.command.name, settings=context.params, **fields).model_dump_json(indent=2))


@app.command("conditions")
def evaluate_conditions(
    context: typer.Context,
    pairs: Annotated[Path, Argument(help="Holds s1 and s2, with sources of the same names and lengths.")],
    noise: Annotated[Path, Argument(help="Noise recordings that were not trained on.")],
    model: Model = "base",
    count: Annotated[int | None, Option(min=1, help="Only the first pairs.")] = None,
    oracle_count: OracleCount = False,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """In noise, in rooms, at other sample rates and levels, and on one speaker."""
    with needs_extra("evaluate"):
        from dptsep.evaluation.conditions import generate_conditions, measure_conditions, summarize_conditions
    from dptsep import Separator

    separator = Separator.from_pretrained(model, device, precision)
    simulated = islice(generate_conditions(pairs, noise), count)
    cases = _collect_cases((measure_conditions(separator, item, oracle_count) for item in simulated), count)
    label = model + ", count given" * oracle_count
    _print_evaluation(context, groups={label: summarize_conditions(cases)}, cases=cases)


@app.command("conversations")
def evaluate_conversations(
    context: typer.Context,
    directory: Annotated[Path, Argument(help="A subdirectory of recordings for each speaker.")],
    sexes: Sexes,
    model: Model = "base",
    speakers: Annotated[int, Option(min=2, help="In each conversation.")] = 2,
    minutes: Annotated[float, Option(min=0.05, max=600)] = 3,
    count: Annotated[int, Option(min=1, help="Conversations; every second one is of one sex.")] = 10,
    telephone: Annotated[bool, Option("--telephone", help="Keep only 250 to 3,500 Hz.")] = False,
    oracle_count: OracleCount = False,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """On long simulated conversations."""
    with needs_extra("evaluate"):
        from dptsep.evaluation.conversation_simulator import apply_telephone_band, generate_conversations
        from dptsep.evaluation.conversations import measure_conversation, summarize_conversations
        from dptsep.evaluation.sexes import read_sexes
    from dptsep import Separator
    from dptsep.data.speakers import find_speakers

    separator = Separator.from_pretrained(model, device, precision)
    recordings = find_speakers([directory])
    simulated = generate_conversations(recordings, read_sexes(sexes), speakers, 60 * minutes, count)
    conversations = (apply_telephone_band(sources) if telephone else sources for sources in simulated)
    cases = _collect_cases((measure_conversation(separator, x, oracle_count) for x in conversations), count)
    label = f"{speakers} speakers, {minutes:g} min{', telephone' * telephone}{', count given' * oracle_count}"
    subsets = {label: cases} | ({f"{label}, one sex": cases[::2]} if count > 1 else {})
    groups = {name: summarize_conversations(subset) for name, subset in subsets.items()}
    _print_evaluation(context, groups=groups, cases=cases)


@app.command("leads")
def evaluate_leads(
    context: typer.Context,
    recording: Path,
    rttm: Annotated[Path, Argument(help="The recording's reference turns.")],
    model: Model = "base",
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """On a real recording: how far each speaker's track leads while they speak alone."""
    with needs_extra("evaluate"):
        from dptsep.evaluation.conversations import compute_leads
        from dptsep.scoring.annotations import list_speakers, read_rttm
    from dptsep import Separator

    turns, *others = read_rttm(rttm).values()
    if others or not turns:
        raise DptsepError(f"{rttm}: expected the turns of exactly one recording")
    separator = Separator.from_pretrained(model, device, precision)
    result = separator.separate(recording, speakers=len(list_speakers(turns)))
    leads = compute_leads(result.tracks, turns, result.sample_rate)
    groups = {f"{recording.stem}, {speaker}": {"lead": lead} for speaker, lead in leads.items()}
    _print_evaluation(context, groups=groups)


@app.command("sexes")
def evaluate_sexes(
    context: typer.Context,
    scores: Annotated[Path, Argument(help="From dptsep score --csv on LibriMix.")],
    sexes: Sexes,
) -> None:
    """LibriMix's SI-SNRi by the sexes of the speakers."""
    with needs_extra("evaluate"):
        from dptsep.evaluation.sexes import group_by_sexes, read_sexes
        from dptsep.scoring.systems import read_score_table

    _print_evaluation(context, groups=group_by_sexes(read_score_table(scores), read_sexes(sexes)))


@app.command("words")
def evaluate_words(
    context: typer.Context,
    data: Annotated[Path, Argument(help="A LibriMix data directory in max mode, so that no word is cut.")],
    librispeech: Annotated[Path, Argument(help="Holds *.trans.txt.")],
    audio: Annotated[str, Argument(help="mixtures, sources, or a directory of tracks.")],
    asr_model: Annotated[str, Option(help="A multilingual Whisper model.")] = "openai/whisper-base",
) -> None:
    """Whisper's word error rate on LibriMix."""
    with needs_extra("evaluate"):
        from dptsep.evaluation.words import Whisper, measure_words, summarize_words

    cases = _collect_cases(measure_words(Whisper(asr_model), data, librispeech, audio))
    _print_evaluation(context, groups={audio: summarize_words(cases)}, cases=cases)


@app.command("tables")
def print_tables(
    paths: Annotated[list[Path], Argument(help="The JSON of these commands, or of dptsep score --json.")],
) -> None:
    """Print results as the Markdown tables of a model card."""
    with needs_extra("evaluate"):
        from dptsep.evaluation.results import format_card_tables

    print(format_card_tables(paths))
