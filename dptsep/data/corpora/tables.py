"""Reading the CSV lists of a corpus, also as a spreadsheet saves them."""

import csv
import io
import math
from collections.abc import Sequence
from pathlib import Path

from dptsep.data.directory import MAX_LIST_BYTES
from dptsep.errors import DptsepError
from dptsep.utils.files import read_text


def read_csv(
    path: Path, columns: Sequence[str], optional: Sequence[str] = (), allow_empty: bool = False
) -> list[dict[str, str]]:
    """These columns of every row that is not blank, and the `optional` ones where they are not empty.

    The header is the first line that names `columns[0]`.
    """
    text, first_column = read_text(path, MAX_LIST_BYTES), columns[0].casefold()
    # Only the header shows the delimiter: below it, decimal commas can outnumber semicolons.
    header_line = next((line for line in text.splitlines() if first_column in line.casefold()), "")
    delimiter = max(",;\t", key=header_line.count)
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    lines = ([cell.strip() for cell in line] for line in reader if "".join(line).strip())
    rows = []
    try:
        candidates = ([cell.casefold() for cell in line] for line in lines)
        header = next((line for line in candidates if first_column in line), [])
        if missing := [column for column in columns if column.casefold() not in header]:
            raise DptsepError(f"{path}: the header has no column {missing[0]}")
        for line in lines:
            cells = dict(zip(header, line))
            if missing := [column for column in columns if not cells.get(column.casefold())]:
                raise DptsepError(f"{path}:{reader.line_num}: no value for {missing[0]}")
            if any(line[len(header) :]):
                raise DptsepError(f"{path}:{reader.line_num}: more values than the header has columns")
            present = [column for column in (*columns, *optional) if cells.get(column.casefold())]
            rows.append({column: cells[column.casefold()] for column in present})
    except csv.Error as error:
        raise DptsepError(f"{path}:{reader.line_num}: {error}") from None
    if not rows and not allow_empty:
        raise DptsepError(f"{path}: has no rows")
    return rows


def parse_number(text: str, source: object) -> float:
    """A comma is a decimal mark: gains, decibels and room sizes are too small to have digit groups."""
    try:
        if math.isfinite(value := float(text.replace(",", "."))):
            return value
    except ValueError:
        pass
    raise DptsepError(f"{source}: {text!r} is not a number")
