"""How text spells a number, and which texts would be put in the wrong order. Each for Arrow and for Spark.

RE2 and Java read every pattern here alike.
"""

import re
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from armspark.engine.sql_errors import DATE_LIKE_PATTERN, SqlFailure, SqlFailureReason, generate_failure_sql

_BLANKS = r" \t\r\n"
_OTHER_GROUPING = r" \x27\x{a0}\x{202f}"  # between thousands: blanks, or the Swiss apostrophe
_NUMBER_LIKE = r"\A[-+(]?[$€£¥]? ?-?[0-9][0-9.,\x27 \x{a0}\x{202f}]*[%$€£)]?\z"
_FIGURE_FIRST = rf"\A[0-9]|{DATE_LIKE_PATTERN}"
_LARGEST_UNIT_FIRST = r"\A(?:[0-9]{4}|[0-9][0-9]:)"
_ISO = r"\A[0-9]{4}-[0-9][0-9]-[0-9][0-9](?:\z| [0-9][0-9])"
_TO_THE_HOUR = len("2026-01-30 09")


@dataclass(frozen=True)
class Spelling:
    decimal: str | None  # None is a point too, but leaves 1,250 unread, as it may mean 1.25

    def plain(self, texts: pa.Array) -> pa.Array:
        """Return each number with a point and nothing between thousands, and null for other text."""
        if not _matches(texts, self._already_plain).false_count:
            return texts
        numbers = pc.if_else(_matches(texts, self._number), texts, None)
        return pc.replace_substring(pc.replace_substring_regex(numbers, self._ignored, ""), ",", ".")

    def plain_sql(self, text: str) -> str:
        bare = f"replace(regexp_replace({text}, {_sql(self._ignored)}, ''), ',', '.')"
        usual = f"WHEN {text} RLIKE {_sql(self._already_plain)} THEN {text}"
        return f"CASE {usual} WHEN {text} RLIKE {_sql(self._number)} THEN {bare} END"

    def strictly_plain(self, texts: pa.Array) -> pa.Array:
        numbers = self.plain(texts)
        if numbers.null_count > texts.null_count:
            text = texts.filter(pc.and_(texts.is_valid(), numbers.is_null()))[0].as_py()
            raise SqlFailure(SqlFailureReason.NOT_A_NUMBER, [text])
        return numbers

    def strictly_plain_sql(self, text: str) -> str:
        failure = generate_failure_sql(SqlFailureReason.NOT_A_NUMBER, text)
        return f"coalesce({self.plain_sql(text)}, CASE WHEN {text} IS NOT NULL THEN {failure} END)"

    @property
    def _already_plain(self) -> str:
        return r"\A-?[0-9]+\z" if self.decimal == "," else r"\A-?[0-9]+(?:\.[0-9]+)?\z"

    @property
    def _ignored(self) -> str:
        return f"[{self._grouping}{_BLANKS}]"

    @property
    def _grouping(self) -> str:
        return ("." if self.decimal == "," else ",") + _OTHER_GROUPING

    @property
    def _number(self) -> str:
        mark, group = f"[{self.decimal or '.'}]", f"(?:[{self._grouping}][0-9]{{3}})"
        ungrouped = f"(?:[0-9]+(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][+-]?[0-9]{{1,3}})?"
        groups = f"{group}+(?:{mark}[0-9]*)?" if self.decimal else f"{group}+(?:{mark}[0-9]*|{group})"
        number = f"[+-]?(?:{ungrouped}|[1-9][0-9]{{0,2}}{groups}|(?i:inf(?:inity)?))|(?i:nan)"
        return rf"\A[{_BLANKS}]*(?:{number})[{_BLANKS}]*\z"


def may_be_a_figure(text: str) -> bool:
    """Tell whether a constant could be a number or a date. Order against any other text needs no check."""
    spellings = (Spelling(mark).plain(pa.array([text]))[0].is_valid for mark in ".,")
    return any(spellings) or bool(_matches(pa.array([text]), f"{_FIGURE_FIRST}|{_NUMBER_LIKE}").true_count)


def is_iso_day(text: str) -> bool:
    return bool(re.fullmatch(r"20\d\d-\d\d-\d\d", text))


def are_iso(texts: pa.Array) -> bool:
    return not _matches(texts, _ISO).false_count


def check_order(left: pa.Array, right: pa.Array) -> None:
    """Raise if two of these texts are dates or amounts whose order is not that of their characters."""

    def both(pattern: str) -> pa.Array:
        return pc.and_(_matches(left, pattern), _matches(right, pattern))

    has_date = pc.or_(_matches(left, DATE_LIKE_PATTERN), _matches(right, DATE_LIKE_PATTERN))
    suspects = pc.if_else(has_date, both(_FIGURE_FIRST), both(_NUMBER_LIKE))
    left, right, has_date = (each.filter(suspects) for each in (left, right, has_date))
    shapes = [
        pc.replace_substring_regex(pc.utf8_slice_codeunits(side, 0, _TO_THE_HOUR), "[1-9]", "0")
        for side in (left, right)
    ]
    kinds = pa.table([*shapes, pc.and_(has_date, both(_LARGEST_UNIT_FIRST))], ["left", "right", "sortable"])
    rows = kinds.append_column("row", pa.array(range(len(left)), pa.int64()))
    for kind in rows.group_by(kinds.column_names, use_threads=False).aggregate([("row", "min")]).to_pylist():
        shorter, longer = sorted((kind["left"], kind["right"]), key=len)
        if not (kind["sortable"] and longer.startswith(shorter)):
            values = [side[kind["row_min"]].as_py() for side in (left, right)]
            raise SqlFailure(SqlFailureReason.MISLEADING_TEXT_ORDER, values)


def checked_order_sql(left: str, right: str, verdict: str) -> str:
    """:func:`check_order` for Spark, which gives ``verdict`` if the check passes."""

    def both(pattern: str) -> str:
        return f"{left} RLIKE {_sql(pattern)} AND {right} RLIKE {_sql(pattern)}"

    one, other = (f"translate(left({s}, {_TO_THE_HOUR}), '123456789', '000000000')" for s in (left, right))
    sortable = f"{both(_LARGEST_UNIT_FIRST)} AND (startswith({one}, {other}) OR startswith({other}, {one}))"
    has_date = f"{left} RLIKE {_sql(DATE_LIKE_PATTERN)} OR {right} RLIKE {_sql(DATE_LIKE_PATTERN)}"
    misleads = f"IF({has_date}, {both(_FIGURE_FIRST)} AND NOT ({sortable}), {both(_NUMBER_LIKE)})"
    failure = generate_failure_sql(SqlFailureReason.MISLEADING_TEXT_ORDER, left, right)
    return f"IF({misleads}, {failure}, {verdict})"


def _matches(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, pattern)


def _sql(pattern: str) -> str:
    return f"r'{pattern}'"
