"""Read a day from text, and work out the order of day, month and year when only one order fits."""

import datetime
import re
from collections.abc import Collection

from armspark.errors import ErrorCode, InputError

# The date that starts a text, before any time. Python, Java and RE2 read this pattern alike.
DATE_PART = r"^\s*(?P<date>(?:\d{1,4}|[A-Za-z]{3,9})[-/., _]+(?:\d\d?|[A-Za-z]{3,9})[-/., _]+\d{1,4}|\S*)"

_ORDERS = ("ymd", "dmy", "mdy")
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:end]: number for number, name in enumerate(_MONTHS.split(), 1) for end in (3, 4, 9)}
_COMPACT = re.compile(r"([0-9]{6}|[0-9]{8})(?:(?<=[0-9]{8})[0-9]{6}|T.*)?")
_YEARS = range(1900, 2200)


def order_of_format(pattern: str) -> str:
    """Return ``dmy`` for ``dd/MM/yyyy HH:mm``, and so on."""
    return "".join(sorted("ymd", key=pattern.lower().index))


def date_part(text: str) -> str:
    match = re.match(DATE_PART, text)
    assert match
    return match[1]


def day_as_sql(column: str, text: str) -> str:
    """Return SQL that cuts the time of day off a column whose values are like this one."""
    date = date_part(text := text.strip())
    if compact := _COMPACT.fullmatch(date):
        date = compact[1]
    if date == text:
        return column
    if text[len(date)] == " ":
        return f"substring_index({column}, ' ', {date.count(' ') + 1})"
    return f"left({column}, {len(date)})"


def day_of(text: str, order: str, key: str = "window") -> datetime.date:
    """Return the day that a date part names. One that starts with its year is read under any order.

    ``key`` is the section of ``input`` that names the column.
    """
    day = _read(text, order) or (_read(text, "ymd") if needs_no_order(text) else None)
    if day is None:
        raise InputError(
            ErrorCode.INVALID_DATE,
            f"The {key}'s column holds {text!r}, which is not a date in the order {'-'.join(order)}.",
            hint=f"Correct input.{key}.column or input.{key}.format, or fix the value.",
            setting=f"input.{key}.column",
            value=text,
            date_order=order,
        )
    return day


def needs_no_order(text: str) -> bool:
    """Tell whether a date part starts with a four-digit year."""
    return bool(re.match(r"\d{4}\D|\d{8}", text)) and _read(text, "ymd") is not None


def order_of(texts: Collection[str], key: str = "window") -> str:
    """Return the order in which these date parts can all be read, if that leaves them one meaning."""
    unsure = sorted(text for text in texts if not needs_no_order(text))
    readings = {order: [_read(text, order) for text in unsure] for order in _ORDERS}
    fitting = [order for order in _ORDERS if all(readings[order])]
    if not fitting:
        return min(_ORDERS, key=lambda order: readings[order].count(None))  # day_of will name the misfit
    for order in fitting[1:]:
        for text, one, other in zip(unsure, readings[fitting[0]], readings[order], strict=True):
            if one != other:
                raise InputError(
                    ErrorCode.AMBIGUOUS_DATE,
                    f"The {key}'s column holds {text!r}, which can mean {one} or {other}.",
                    hint=f"Set input.{key}.format, such as dd/MM/yyyy or MM/dd/yyyy.",
                    setting=f"input.{key}.format",
                    value=text,
                    dates=[one, other],
                )
    return fitting[0]


def _read(text: str, order: str) -> datetime.date | None:
    if compact := _COMPACT.fullmatch(text):
        widths = [len(compact[1]) - 4 if part == "y" else 2 for part in order]
        parts = [text[sum(widths[:at]) :][:width] for at, width in enumerate(widths)]
    else:
        parts = re.split(r"[-/., _]+", text)
    try:
        named = dict(zip(order, parts, strict=True))
        year = int(named["y"])
        if len(named["y"]) == 2:
            year += 2000 if year < 69 else 1900
        day = datetime.date(year, _MONTH_NUMBERS.get(named["m"].lower()) or int(named["m"]), int(named["d"]))
    except (ValueError, OverflowError):
        return None
    # 9999-12-31 and the like stand for "never", and are dates wherever they are written out in full.
    return day if year in _YEARS or (len(named["y"]) == 4 and not compact) else None
