"""`dptsep compare`"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dptsep.cli.common import print_message
from dptsep.errors import DptsepError, needs_extra
from dptsep.utils.outputs import OutputFile


def compare(
    locations: Annotated[
        list[Path],
        Argument(
            metavar="A B...", help="Files of score --csv, or experiment directories. A is the baseline."
        ),
    ],
    out: Annotated[Path, Option("--out", "-o", help="The page to write.")] = Path("comparison.html"),
    as_json: Annotated[bool, Option("--json", help="Print the comparisons as a list of objects.")] = False,
) -> None:
    """Compare systems: paired tests, the cases that differ most, and training curves."""
    if len(locations) < 2:
        raise DptsepError("compare needs at least two score files or experiment directories")
    with needs_extra("report"):
        from dptsep.report.comparison import render_comparison_page
        from dptsep.scoring.comparison import compare_systems, format_comparisons
        from dptsep.scoring.systems import read_system

    systems = list(map(read_system, locations))
    comparisons = list(compare_systems(systems))
    OutputFile(out, overwrite=True).write_text(render_comparison_page(systems, comparisons))
    print(json.dumps(list(map(asdict, comparisons))) if as_json else format_comparisons(systems, comparisons))
    for comparison in comparisons:
        if comparison.unpaired_count:
            print_message(f"{comparison.title}: {comparison.unpaired_count} unpaired recordings are left out")
    for system in systems[1:]:
        if all(comparison.system != system.name for comparison in comparisons):
            print_message(
                f"{system.name}: no paired tests, since it shares no */scores.csv with the baseline"
            )
    print_message(f"wrote {out}")
