"""Match the column names that a user typed, as Spark does."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from armspark.errors import ErrorCode, InputError
from armspark.text import format_list

ROW = "_armspark_row"  # numbers the rows of a log that has no key column
FILE = "_armspark_file"  # the path of a row's file, for messages
ITEMS = "items"  # the one column of a file without a header
ROWS_PER_FILE = 10**12  # the second file's first row is 1,000,000,000,001

Path = tuple[str, ...]  # a column, and then any fields inside it


@dataclass(frozen=True)
class ColumnResolver:
    """The columns of a file, a table or a DataFrame."""

    columns: Sequence[str]
    origin: str
    case_sensitive: bool = False

    def find_index(self, name: str) -> int | None:
        """Return the position of the column that a name means, if there is one."""
        bare = re.sub(r"^`(.*)`$", r"\1", name)
        matches = [at for at, column in enumerate(self.columns) if column == bare]
        if not matches and not self.case_sensitive:
            matches = [at for at, column in enumerate(self.columns) if column.lower() == bare.lower()]
        if len(matches) > 1:
            raise InputError(
                ErrorCode.DUPLICATE_COLUMN,
                f"{self.origin} has {len(matches)} columns named {name}.",
                hint="Rename all but one.",
                origin=self.origin,
                column=name,
                count=len(matches),
            )
        return matches[0] if matches else None

    def require_index(self, name: str, setting: str = "") -> int:
        """Return the position of a column that must be there."""
        position = self.find_index(name)
        if position is None:
            raise self.missing(name, setting)
        return position

    def missing(self, name: str, setting: str = "") -> InputError:
        return InputError(
            ErrorCode.COLUMN_NOT_FOUND,
            f"{self.origin} has no column {name}. Its columns are: {format_list(self.columns)}.",
            hint=f"Correct {setting}." if setting else "Fix the file, or exclude it from the path.",
            setting=setting or None,
            origin=self.origin,
            column=name,
            available_columns=list(self.columns),
        )

    def spelt(self, name: str, setting: str) -> str:
        """Return a column's name as the data spells it."""
        return self.columns[self.require_index(name, setting)]


def united(headers: Iterable[Iterable[str]], case_sensitive: bool) -> list[str]:
    """Return the columns of several files, each under its first spelling."""
    fold = str if case_sensitive else str.lower
    columns: list[str] = []
    for header in dict.fromkeys(map(tuple, headers)):
        known = set(map(fold, columns))
        columns += [name for name in header if fold(name) not in known]
    return columns
