"""The functions of text and dates that we evaluate. Each takes Terms, and means what it does in Spark."""

import datetime
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from armspark.arrow import map_distinct_values
from armspark.engine.sql_errors import MAX_VALUE_LENGTH, SqlFailure, SqlFailureReason
from armspark.inputs.sql.terms import Term, UnsupportedError, applied

_IN_A_DATE = {
    **{"yyyy": "(?P<year>[0-9]{4})", "MM": "(?P<month>[0-9]{2})", "M": "(?P<month>[0-9]{1,2})"},
    **{"dd": "(?P<day>[0-9]{2})", "d": "(?P<day>[0-9]{1,2})", "HH": "(?:[01][0-9]|2[0-3])"},
    **{"H": "(?:[01]?[0-9]|2[0-3])", "mm": "[0-5][0-9]", "ss": "[0-5][0-9]"},
    **{sign: re.escape(sign) for sign in "-/.: "},
}


def date_in_format(text: Term, pattern: Term) -> Term:
    """``to_date`` with a format of figures and signs."""
    parts = [part[0] for part in re.finditer(r"(.)\1*", pattern.constant)]
    letters = sorted(part[0] for part in parts if part[0] in "yMd")
    if not set(parts) <= _IN_A_DATE.keys() or letters != sorted("yMd"):
        raise UnsupportedError(f"the date format {pattern.constant}")
    whole = re.compile("".join(_IN_A_DATE[part] for part in parts))

    def read(value: str | None) -> datetime.date | None:
        if value is None:
            return None
        with suppress(ValueError):
            if found := whole.fullmatch(value):
                return datetime.date(*map(int, found.group("year", "month", "day")))
        raise SqlFailure(
            SqlFailureReason.NOT_A_DATE,
            [value],
            f"The value '{value[:MAX_VALUE_LENGTH]}' is not a date in the format {pattern.constant}",
        )

    return applied(lambda texts: map_distinct_values(texts, read, pa.date32()), text)


def _whole(term: Term) -> int:
    if term.type != pa.int32():
        raise UnsupportedError("a position that is not a whole number")
    return int(term.constant)


def _recased(name: str, text: Term) -> Term:
    def recase(texts: pa.Array) -> pa.Array:
        if not pc.string_is_ascii(texts).false_count:
            return getattr(pc, f"ascii_{name}")(texts)
        # Arrow maps letter by letter, where Java and Python know that the capital of ß is SS.
        return map_distinct_values(texts, lambda each: each and getattr(each, name)(), pa.string())

    return applied(recase, text)


def _trim(function: Any, text: Term) -> Term:
    return applied(partial(function, characters=" "), text)


def _substring(text: Term, position: Term, length: Term | None = None) -> Term:
    """Positions count from 1, or from the end. A start before the text still uses up the length."""
    start = _whole(position) - (_whole(position) > 0)
    stop = start + max(0, _whole(length)) if length else 2**31
    return applied(
        partial(pc.utf8_slice_codeunits, start=start, stop=2**31 if start < 0 <= stop else stop), text
    )


def _end(text: Term, length: Term, *, left: bool) -> Term:
    size = max(0, _whole(length))
    start, stop = (0, size) if left or not size else (-size, 2**31)
    return applied(partial(pc.utf8_slice_codeunits, start=start, stop=stop), text)


def _replace(text: Term, old: Term, new: Term | None = None) -> Term:
    change = partial(pc.replace_substring, pattern=old.constant, replacement=new.constant if new else "")
    return applied(change, text) if old.constant else text


def _split(text: Term, pattern: Term) -> Term:
    if not re.fullmatch(r"[^][\\^$.|?*+(){}]+|\[[|.*+?$,;]\]", separator := pattern.constant):
        raise UnsupportedError("a regular expression")
    plain = separator[1] if separator.startswith("[") else separator
    return applied(lambda texts: pc.split_pattern(texts, plain), text)


def _substring_index(text: Term, delimiter: Term, count: Term) -> Term:
    between, parts = delimiter.constant, _whole(count)
    if len(between) != 1 or parts < 1:
        raise UnsupportedError("substring_index() from the end, or at longer text")
    return applied(
        lambda texts: pc.binary_join(pc.list_slice(pc.split_pattern(texts, between), 0, parts), between), text
    )


def _concat_ws(separator: Term, *parts: Term) -> Term:
    between = separator.constant

    def join(*values: pa.Array) -> pa.Array:
        led = (pc.binary_join_element_wise(between, each, "").fill_null("") for each in values)
        return pc.utf8_slice_codeunits(pc.binary_join_element_wise(*led, ""), len(between), 2**31)

    return applied(join, *parts, strict=False)


def _search(function: Any, text: Term, wanted: Term) -> Term:
    return applied(partial(function, pattern=wanted.constant), text)


def _date_part(function: Any, date: Term) -> Term:
    return applied(lambda dates: function(dates).cast(pa.int32()), date)


_TEXT, _DATE = pa.string(), pa.date32()

# The function, and the type that each argument is cast to. The last type goes for any further ones.
FUNCTIONS: dict[str, tuple[Callable[..., Term], tuple[pa.DataType | None, ...]]] = {
    **dict.fromkeys(("upper", "ucase"), (partial(_recased, "upper"), (_TEXT,))),
    **dict.fromkeys(("lower", "lcase"), (partial(_recased, "lower"), (_TEXT,))),
    **dict.fromkeys(("length", "len", "char_length"), (lambda text: applied(pc.utf8_length, text), (_TEXT,))),
    **dict.fromkeys(("substr", "substring"), (_substring, (_TEXT, None))),
    **{name: (partial(_trim, getattr(pc, f"utf8_{name}")), (_TEXT,)) for name in ("trim", "ltrim", "rtrim")},
    "left": (partial(_end, left=True), (_TEXT, None)),
    "right": (partial(_end, left=False), (_TEXT, None)),
    "replace": (_replace, (_TEXT,)),
    "split": (_split, (_TEXT,)),
    "substring_index": (_substring_index, (_TEXT, _TEXT, None)),
    "concat": (partial(applied, lambda *parts: pc.binary_join_element_wise(*parts, "")), (_TEXT,)),
    "concat_ws": (_concat_ws, (_TEXT,)),
    "startswith": (partial(_search, pc.starts_with), (_TEXT,)),
    "endswith": (partial(_search, pc.ends_with), (_TEXT,)),
    "contains": (partial(_search, pc.match_substring), (_TEXT,)),
    **dict.fromkeys(("to_date", "date"), (lambda date: date, (_DATE,))),
    **{
        name: (partial(_date_part, getattr(pc, name)), (_DATE,))
        for name in ("year", "quarter", "month", "day")
    },
    "dayofweek": (
        partial(_date_part, partial(pc.day_of_week, count_from_zero=False, week_start=7)),
        (_DATE,),
    ),
}
