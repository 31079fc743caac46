"""Rendering the templates of all reports."""

from typing import Any

import jinja2

EXCERPT_SECONDS = 180  # of a recording, whose spectrograms a report shows


def _clock(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else f"{int(seconds // 60)}:{int(seconds % 60):02}"


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True
    )
    environment.filters["clock"] = _clock
    return environment.get_template(template).render(**values)
