"""A workbook's first sheet as delimited text."""

import csv
import datetime
import io
from dataclasses import dataclass
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from armspark.io.errors import create_read_error

_EXACT_BELOW = 1e15  # a spreadsheet keeps 15 digits


@dataclass(frozen=True)
class Sheet:
    text: str
    names: list[str]  # of all the workbook's sheets


def first_sheet(data: bytes, path: str, separator: str, decimal: str) -> Sheet:
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheet = workbook.get_sheet_by_index(0, load_merged_cells=True)
        rows = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise create_read_error(path, str(error)) from error
    # A cell that is merged down the rows of an order holds its value only in the first.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1] if rows and left < len(rows[0]) else ():
            row[left] = rows[top][left]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    # Midnight comes as a date, and would then be less than any time of that day.
    for column in {
        at for row in rows[:1000] for at, cell in enumerate(row) if type(cell) is datetime.datetime
    }:
        for row in (row for row in rows if type(row[column]) is datetime.date):
            row[column] = f"{row[column]} 00:00:00"
    writer.writerows([_spelt(cell, decimal) if type(cell) is float else cell for cell in row] for row in rows)
    return Sheet(text.getvalue(), workbook.sheet_names)


def _spelt(number: float, decimal: str) -> Any:
    """A long number is written with its exponent, as Excel shows it, so that it is refused as an id."""
    if abs(number) >= _EXACT_BELOW:
        return f"{number:.14E}".replace(".", decimal)
    return int(number) if number.is_integer() else str(number).replace(".", decimal)
