"""`dptsep score`"""

import json
import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dptsep.cli.common import AllowCommands, Jobs, Shard, print_message
from dptsep.errors import needs_extra
from dptsep.utils.outputs import OutputFile
from dptsep.utils.shards import select_shard

LEGACY_CSV_HEADER = b"utterance,si_snr,si_snri,sdr,sdri,pesq,stoi,estoi,unscored\r\n"
LEGACY_PAGE_TITLE = rb"<title>Scores of .* - dptsep</title>"


def _is_legacy_csv(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(LEGACY_CSV_HEADER)) == LEGACY_CSV_HEADER


def _is_legacy_page(path: Path) -> bool:
    return bool(re.search(LEGACY_PAGE_TITLE, path.read_bytes()))


def score(
    references: Annotated[
        Path,
        Argument(
            help="A data directory, a tree of s1, s2, ..., recordings with one speaker on each channel, "
            "RTTMs with an optional UEM, or transcripts (STM or SegLST)."
        ),
    ],
    out: Annotated[Path, Argument(help="The directory of <id>_s<k>.wav, RTTMs and transcripts to score.")],
    pattern: Annotated[
        str | None, Option(help="The names of another tool's tracks in OUT, such as '{id}_est{k}.wav'.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print only the means, as one flat object.")] = False,
    csv: Annotated[Path | None, Option(help="Also write the rows to this file.")] = None,
    report: Annotated[
        bool, Option("--report", help="Also write OUT/scores.html, with the best and worst cases.")
    ] = False,
    jobs: Jobs = None,
    shard: Shard = None,
    merge: Annotated[
        list[Path] | None, Option(help="Take the rows from the --csv of a shard; give one for each shard.")
    ] = None,
    allow_commands: AllowCommands = False,
) -> None:
    """Score tracks, speaker turns and transcripts: SI-SNR, SDR, PESQ, STOI, DER, cpWER and more."""
    with needs_extra("score"):
        from dptsep.scoring import corpus, tables
        from dptsep.scoring.statistics import summarize_scores
    if report:
        with needs_extra("report"):
            from dptsep.report.scores import render_scores_page

    cases = select_shard(corpus.find_cases(references, out, pattern, allow_commands), shard)
    csv_file = OutputFile(csv, overwrite=True, is_legacy_file=_is_legacy_csv) if csv else None
    page_path = (out if out.is_dir() else out.parent) / "scores.html"
    page_file = OutputFile(page_path, overwrite=True, is_legacy_file=_is_legacy_page) if report else None
    for file in filter(None, (csv_file, page_file)):
        file.check()

    table = corpus.merge_scores(cases, merge) if merge else corpus.score_cases(cases, jobs)
    summary = summarize_scores(table)
    print(json.dumps(summary) if as_json else tables.format_scores(table, summary))
    for line in (
        *corpus.describe_unused_references(cases),
        *corpus.describe_copied_channels(table),
        *tables.describe_unscored(table),
    ):
        print_message(line)
    if csv_file:
        csv_file.write_text(tables.format_csv(table))
    if page_file:
        page_file.write_text(render_scores_page(str(out), cases, table, summary))
