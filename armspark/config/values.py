"""The types of the settings' values, and their parsers. A value is text, or an object from Python.

A parser raises ``ValueError``, which pydantic collects. Its text is printed after ``key: value``, so it is
the predicate of a sentence, as in ``must be from 0 to 1.``
"""

import codecs
import datetime
import difflib
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Context, Decimal, InvalidOperation
from fractions import Fraction
from functools import partial
from numbers import Rational, Real
from typing import Annotated, Any

from pydantic import BeforeValidator, GetPydanticSchema

from armspark import measures
from armspark.config.exact_numbers import ExactNumber, find_simplest_fraction
from armspark.errors import ConfigError, ErrorCode

# Beyond the range of a double, but small enough for fast arithmetic on exact fractions.
_MAX_DECIMAL_EXPONENT = 400
_MAX_COUNT = 2**63 - 1
_TAB_ALIASES = ("\\t", "tab")

_FRACTION_PATTERN = re.compile(r"(?P<numerator>[+-]?\d+) ?/ ?(?P<denominator>0*[1-9]\d*)")
# 5.000 is 5 with a decimal point, and 5000 with a point as the thousands separator.
_AMBIGUOUS_COUNT_PATTERN = re.compile(r"\d{1,3}\.000")
# Three fields for the year, month and day in any order, optionally followed by a time.
_DATE_FORMAT_PATTERN = re.compile(r"(?:(?:y{2,4}|m{1,4}|d{1,2})[^a-z0-9]*){3}(?:[ 'T].*)?", re.IGNORECASE)
# Identifiers that are joined by dots. Each may be in backticks.
_TABLE_NAME_PATTERN = re.compile(r"(\w+|`[^`]+`)(\.(\w+|`[^`]+`))*")

_Parser = Callable[[Any], object]


@dataclass(frozen=True)
class Expr:
    """A Spark SQL expression that is given in place of a column name."""

    expr: str

    def __str__(self) -> str:
        return self.expr


# Choices, optional values and lists


def find_closest_match(word: str, candidates: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the candidate that is most similar to ``word``, ignoring letter case.

    Args:
        word: A name that the user may have mistyped.
        candidates: The valid names.
        cutoff: The minimum similarity, from 0 to 1. If no candidate reaches it, the result is None.
    """
    candidates_by_lower_case = {candidate.lower(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(word.lower(), candidates_by_lower_case, n=1, cutoff=cutoff)
    if not matches:
        return None
    return candidates_by_lower_case[matches[0]]


def make_choice_validator(*choices: str) -> BeforeValidator:
    """Return a validator that accepts any of the lower-case ``choices``, in any letter case."""
    return BeforeValidator(partial(_parse_choice, choices))


def _parse_choice(choices: Sequence[str], value: object) -> str:
    word = str(value).strip().lower()
    if word in choices:
        return word
    message = f"is not one of {', '.join(choices)}."
    closest_choice = find_closest_match(word, choices)
    if closest_choice:
        message += f" Did you mean {closest_choice}?"
    raise ValueError(message)


def _make_optional_validator(parse: _Parser) -> BeforeValidator:
    """Return a validator that converts None or the word ``none`` to None, and other values with ``parse``."""

    def parse_optional(value: object) -> object:
        if str(value).lower() == "none":
            return None
        return parse(value)

    return BeforeValidator(parse_optional)


def _make_list_validator(parse_element: _Parser) -> BeforeValidator:
    """Return a validator that converts a list, or a single value, to a tuple without duplicates."""

    def parse_list(value: Any) -> tuple[object, ...]:
        is_list = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
        elements = value if is_list else [value]
        return tuple(dict.fromkeys(parse_element(element) for element in elements))

    return BeforeValidator(parse_list)


# Numbers


def parse_exact_number(value: Any) -> ExactNumber:
    """Convert a number, or text such as ``0.5``, ``50%`` or ``1/3``, to an exact number.

    A float becomes the simplest fraction that rounds to it.

    Raises:
        ValueError: If ``value`` is not a finite number.
    """
    if isinstance(value, Real) and not isinstance(value, Rational) and math.isfinite(value):
        value = find_simplest_fraction(value)
    text = str(value).strip()
    fraction_match = _FRACTION_PATTERN.fullmatch(text)
    if fraction_match:
        return _divide_exactly(int(fraction_match["numerator"]), int(fraction_match["denominator"]))
    return _parse_decimal(text)


def _divide_exactly(numerator: int, denominator: int) -> ExactNumber:
    """Return the quotient. It is a Decimal if a short one is exact, which is easier to read in a manifest."""
    fraction = Fraction(numerator, denominator)
    decimal = _parse_decimal(str(Context().divide(numerator, denominator)))
    return decimal if decimal == fraction else fraction


def _parse_decimal(text: str) -> Decimal:
    if text.endswith("%"):
        text = text.removesuffix("%").rstrip() + "e-2"
    try:
        number = Decimal(text)
    except InvalidOperation as error:
        message = "is not a number."
        if "," in text:
            message += " Use a point as the decimal mark, and no thousands separator."
        raise ValueError(message) from error
    if not number.is_finite() or abs(number.adjusted()) > _MAX_DECIMAL_EXPONENT:
        raise ValueError("is not a number in the range of a double.")
    return number


def _parse_count(value: object) -> int:
    number = parse_exact_number(value)
    if number != int(number) or not 1 <= number <= _MAX_COUNT or str(value).endswith("%"):
        raise ValueError("must be an integer from 1 to 2^63 - 1.")
    if _AMBIGUOUS_COUNT_PATTERN.fullmatch(str(value)):
        raise ValueError("is ambiguous. Write it without a decimal point or a thousands separator.")
    return int(number)


def _parse_count_or_zero(value: object) -> int:
    if parse_exact_number(value) == 0:
        return 0
    return _parse_count(value)


def _parse_min_count(value: object) -> int:
    if 0 < parse_exact_number(value) < 1:
        raise ValueError(f"is not a number of baskets. For a proportion, write min_support: {value}.")
    return _parse_count(value)


def _parse_non_negative_number(value: object) -> ExactNumber:
    number = parse_exact_number(value)
    if number < 0:
        raise ValueError("must not be negative.")
    return number


def _parse_proportion(value: object) -> ExactNumber:
    number = parse_exact_number(value)
    if 0 <= number <= 1:
        return number
    message = "must be from 0 to 1."
    is_plain_decimal = not re.search("[%/]", str(value))
    if 1 < number <= 100 and is_plain_decimal:
        message += f" For a percentage, write {number / 100} or {value}%."
    raise ValueError(message)


def _parse_positive_proportion(value: object) -> ExactNumber:
    if parse_exact_number(value) <= 0:
        raise ValueError("must be above 0, and at most 1.")
    return _parse_proportion(value)


def _parse_support(value: object) -> ExactNumber:
    try:
        return _parse_positive_proportion(value)
    except ValueError as error:
        text = str(value)
        if text.isdigit() and int(text) > 1:
            raise ValueError(f"{error} For a number of baskets, write min_count: {value}.") from error
        raise


# Dates


def parse_date(value: str | datetime.date, name: str = "--date") -> datetime.date:
    """Convert the date of a run.

    Args:
        value: A date, a datetime, or text in the format YYYY-MM-DD.
        name: The argument's name, for the error message.

    Raises:
        ConfigError: If ``value`` is not a date.
    """
    try:
        return _parse_iso_date(value)
    except ValueError as error:
        raise ConfigError(
            ErrorCode.INVALID_ARGUMENT, f"{name}: {value} {error}", setting=name, value=value
        ) from error


def _parse_iso_date(value: object) -> datetime.date:
    if isinstance(value, datetime.date):
        return datetime.date(value.year, value.month, value.day)  # drops the time of a datetime
    try:
        return datetime.datetime.strptime(str(value).strip(), "%Y-%m-%d").date()
    except ValueError as error:
        raise ValueError("is not a date written as YYYY-MM-DD.") from error


def _parse_date_format(value: object) -> str:
    date_format = _parse_non_blank_string(value)
    has_all_fields = all(letter in date_format.lower() for letter in "ymd")
    if not (has_all_fields and _DATE_FORMAT_PATTERN.fullmatch(date_format)):
        raise ValueError("must give the order of day, month and year, as in dd/MM/yyyy or yyMMdd.")
    return date_format


# Strings


def _parse_non_blank_string(value: object) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str):
        raise ValueError("must be a string. Quote it if it starts with [ or {.")
    if not text.strip():
        raise ValueError("must not be blank.")
    return text.strip()


def _parse_item(value: object) -> str:
    if isinstance(value, Mapping | list | tuple | set):
        raise ValueError(
            "must be a list of items. Quote an item that contains a colon, a comma or a bracket."
        )
    return str(value)


def _parse_column_reference(value: object) -> str | Expr:
    if isinstance(value, Expr):
        return value
    if isinstance(value, str):
        return _parse_non_blank_string(value)
    if isinstance(value, Mapping) and list(value) == ["expr"]:
        return Expr(_parse_non_blank_string(value["expr"]))
    raise ValueError('must be a column name, or {expr: "Spark SQL"} with the SQL in quotes.')


def _parse_field_separator(value: object) -> str:
    separator = str(value)
    if separator.lower() in _TAB_ALIASES:
        return "\t"
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        raise ValueError('must be one ASCII character in quotes, such as "," or ";" or "\\t" or " ".')
    return separator


def _parse_item_separator(value: object) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError('must be the text between two items, in quotes, such as ";" or " " or " + ".')
    if value.lower() in _TAB_ALIASES:
        return "\t"
    return value


def _parse_decimal_mark(value: object) -> str:
    if value not in (".", ","):
        raise ValueError('must be "." or ",", in quotes.')
    return str(value)


def _parse_encoding(value: object) -> str:
    encoding = _parse_non_blank_string(value)
    try:
        "".encode(encoding)  # also raises LookupError for a codec that is not a text encoding, such as zip
        return codecs.lookup(encoding).name
    except LookupError as error:
        raise ValueError("is not a known encoding. Common ones are utf-8, cp1252 and utf-16.") from error


def _parse_table_name(value: object) -> str:
    table_name = _parse_non_blank_string(value)
    if not _TABLE_NAME_PATTERN.fullmatch(table_name):
        raise ValueError("is not a table name, such as analytics.basket.")
    return table_name


def _parse_spark_value(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("must be a single value.")
    return value


# The types of the settings

# Disables pydantic's validation of a parser's result, which must not convert between Decimal and Fraction.
_SKIP_VALIDATION = GetPydanticSchema(lambda _, generate_schema: generate_schema(Any))

Number = Annotated[ExactNumber, _SKIP_VALIDATION, BeforeValidator(parse_exact_number)]
NonNegativeNumber = Annotated[ExactNumber, _SKIP_VALIDATION, BeforeValidator(_parse_non_negative_number)]
Proportion = Annotated[ExactNumber, _SKIP_VALIDATION, BeforeValidator(_parse_proportion)]
PositiveProportion = Annotated[ExactNumber, _SKIP_VALIDATION, BeforeValidator(_parse_positive_proportion)]
Support = Annotated[ExactNumber | None, _SKIP_VALIDATION, _make_optional_validator(_parse_support)]

Count = Annotated[int, BeforeValidator(_parse_count)]
OptionalCount = Annotated[int | None, _make_optional_validator(_parse_count)]
CountOrZero = Annotated[int, BeforeValidator(_parse_count_or_zero)]
MinCount = Annotated[int | None, _make_optional_validator(_parse_min_count)]

IsoDate = Annotated[datetime.date, BeforeValidator(_parse_iso_date)]
DateFormat = Annotated[str, BeforeValidator(_parse_date_format)]

NonBlankString = Annotated[str, BeforeValidator(_parse_non_blank_string)]
NonBlankStrings = Annotated[tuple[str, ...], _make_list_validator(_parse_non_blank_string)]
Items = Annotated[tuple[str, ...], _make_list_validator(_parse_item)]
ColumnReference = Annotated[str | Expr, BeforeValidator(_parse_column_reference)]
ColumnReferences = Annotated[tuple[str | Expr, ...], _make_list_validator(_parse_column_reference)]
Separator = Annotated[str, BeforeValidator(_parse_field_separator)]
ItemSeparator = Annotated[str, BeforeValidator(_parse_item_separator)]
DecimalMark = Annotated[str, BeforeValidator(_parse_decimal_mark)]
Encoding = Annotated[str, BeforeValidator(_parse_encoding)]
TableName = Annotated[str, BeforeValidator(_parse_table_name)]
SparkValue = Annotated[str, BeforeValidator(_parse_spark_value)]

EngineName = Annotated[str, make_choice_validator("auto", "embedded", "spark")]
Measure = Annotated[str, make_choice_validator(*measures.MEASURES)]
Measures = Annotated[tuple[str, ...], _make_list_validator(partial(_parse_choice, tuple(measures.MEASURES)))]
