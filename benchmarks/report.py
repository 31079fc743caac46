"""The benchmarks' results file, and the tables of docs/performance.md that are generated from it."""

import json
import os
import platform
import re
from importlib.metadata import version
from pathlib import Path
from statistics import median

RESULTS_PATH = Path(__file__).with_name("results.json")
MANUAL_PATH = Path(__file__).parents[1] / "docs/performance.md"
GENERATED_SECTION = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def describe_machine():
    import torch

    from dptsep.utils.devices import has_fast_bf16

    processor = torch.cpu.get_capabilities().get("cpu_name", platform.machine())
    bf16 = "with" if has_fast_bf16(torch.device("cpu")) else "without"
    gpu = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    return f"{os.process_cpu_count()} cores of {processor}, {bf16} native bf16{gpu}; torch {version('torch')}"


def format_table(header, rows):
    return [
        f"| {' | '.join(header)} |",
        "|---" * len(header) + "|",
        *(f"| {' | '.join(row)} |" for row in rows),
    ]


def format_comparisons(results):
    """The first side of each row is its baseline."""
    rows = []
    for work, sides in results.items():
        baseline = next(iter(sides.values()))
        for side, result in sides.items():
            ratios = [theirs / ours for theirs, ours in zip(baseline["seconds"], result["seconds"])]
            spread = f" ({min(ratios):.1f} to {max(ratios):.1f})" if len(ratios) > 1 else ""
            labels = (work, side) if result is baseline else ("", side)
            speed = "" if result is baseline else f"**{median(ratios):.1f}x**{spread}"
            rows.append([*labels, f"{median(result['seconds']):.2f}", speed, str(result["peak_mb"])])
    return format_table(["Work", "Side", "Seconds", "Speed (range)", "Peak MB"], rows)


def format_records(records):
    """From {row name: {column: formatted value}}."""
    return format_table(
        ["", *next(iter(records.values()))], ([name, *row.values()] for name, row in records.items())
    )


def render_manual(results):
    """The manual, with each section between `<!-- NAME -->` and `<!-- end -->` generated anew."""
    comparisons = dict(sorted(results.get("comparisons", {}).items()))
    interfaces = {work: sides for work, sides in comparisons.items() if work.startswith("interfaces")}
    sections = {
        "machine": [f"The machine has {results['machine']}."],
        "peers": format_comparisons(
            {work: comparisons[work] for work in comparisons if work not in interfaces}
        ),
        "interfaces": format_comparisons({work.partition(", ")[2]: interfaces[work] for work in interfaces}),
        **{
            name: format_records(results[name])
            for name in ("profile", "precisions", "live")
            if name in results
        },
    }
    return GENERATED_SECTION.sub(
        lambda match: match[1] + "\n".join([*sections.get(match[2], []), "", match[3]]),
        MANUAL_PATH.read_text(),
    )


def save_results(section, rows):
    """The results of another machine are discarded, so that no table mixes two."""
    machine = describe_machine()
    results = json.loads(RESULTS_PATH.read_text()) if RESULTS_PATH.exists() else {}
    if results.get("machine") != machine:
        results = {"machine": machine}
    results.setdefault(section, {}).update(rows)
    RESULTS_PATH.write_text(json.dumps(results, indent=1) + "\n")
    MANUAL_PATH.write_text(render_manual(results))
