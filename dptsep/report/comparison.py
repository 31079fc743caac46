"""The page of `dptsep compare`."""

import base64
import io
from collections.abc import Sequence

from matplotlib.figure import Figure

from dptsep.report.pages import render
from dptsep.scoring.comparison import (
    Comparison,
    tabulate_largest_differences,
    tabulate_tests,
    tabulate_training,
)
from dptsep.scoring.systems import CURVES, System

MAX_MARKED_POINTS = 50


def plot_curves(systems: Sequence[System], name: str) -> str:
    """One of `CURVES` for all systems, as the data URL of an SVG image."""
    figure = Figure(figsize=(5.5, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel="Step", ylabel=CURVES[name])
    lines, labels = [], []
    for index, system in enumerate(systems):
        if curve := system.curves.get(name):
            marker = "." if len(curve) <= MAX_MARKED_POINTS else ""
            lines += axes.plot(list(curve), list(curve.values()), color=f"C{index}", marker=marker)
            labels.append(system.name)
    for text in axes.legend(lines, labels).get_texts():
        text.set_parse_math(False)
    axes.grid(alpha=0.3)
    figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"


def render_comparison_page(systems: Sequence[System], comparisons: Sequence[Comparison]) -> str:
    return render(
        "comparison.html",
        sections=[(item, tabulate_tests(item), tabulate_largest_differences(item)) for item in comparisons],
        training=tabulate_training(systems),
        plots={
            title: plot_curves(systems, name)
            for name, title in CURVES.items()
            if any(system.curves.get(name) for system in systems)
        },
    )
