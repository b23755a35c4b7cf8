"""Errors for the user's SQL, whichever engine evaluates it.

A value on which an expression fails is described by a ``SqlFailure``. The Arrow evaluator raises one, and
``engine.spark.failures`` rebuilds one from Spark's stack trace. Its reason and values select the hint.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto

from armspark.errors import ErrorCode, InputError
from armspark.text import format_list

MAX_VALUE_LENGTH = 80  # an offending value is truncated to this many characters

_MONTH_PATTERN = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Text that starts with a date or a time of day. Python, Java and RE2 interpret this pattern identically.
DATE_LIKE_PATTERN = (
    r"\A(?:[0-9]{1,4}[-/.][0-9][0-9]?[-/.][0-9]|[0-9][0-9]?/[0-9][0-9]|[0-9][0-9]?:[0-9][0-9]"
    rf"|(?:[0-9][0-9]?[- ])?{_MONTH_PATTERN}[- ][0-9])"
)
_TIME_OF_DAY_PATTERN = r"\d\d?:\d\d"
_CURRENCY_OR_PERCENT_PATTERN = r"\d ?[%$€£¥]|[$€£¥] ?-?\d"
_FRACTIONAL_NUMBER_PATTERN = r"[-+]?\d*\.\d+"
_PUNCTUATED_NUMBER_PATTERN = r"[-+]?\d[\d\s']*[.,][\d.,]*"

# Generated SQL passes a failure to raise_error as armspark-sql-failure=[reason:value,value]. The values are
# UTF-8 in hexadecimal, so they can contain any character. Unlike to_json, hex supports code generation.
_MARKER = "armspark-sql-failure"
# The marker must start an exception's message, because a trace can also quote the query plan.
_MARKER_PATTERN = re.compile(rf"(?:\]|Exception:) {_MARKER}=\[(?P<reason>\w+):(?P<values>[0-9A-F,]*)\]")


class SqlFailureReason(StrEnum):
    """Why an expression failed on a row. The value is the error's ``reason`` field."""

    NOT_A_NUMBER = auto()
    NOT_AN_INTEGER = auto()  # has a fractional part, or is out of range
    NOT_A_DATE = auto()
    NOT_A_BOOLEAN = auto()
    INVALID_CAST = auto()  # one of Spark's own casts failed, to any type
    DECIMAL_OVERFLOW = auto()
    INTEGER_OVERFLOW = auto()
    DIVISION_BY_ZERO = auto()
    MISLEADING_TEXT_ORDER = auto()  # two dates or amounts would be ordered by their characters
    OTHER = auto()


class SqlHint(StrEnum):
    """The stable name of a hint. The value is the error's ``hint_name`` field."""

    PARSE_TIME = auto()
    PARSE_DATE = auto()
    REMOVE_SYMBOL = auto()
    CAST_TO_DOUBLE = auto()
    TRUNCATE_FRACTION = auto()
    SET_DECIMAL_SEPARATOR = auto()
    GUARD_DIVISOR = auto()
    COUNT_AS_ZERO = auto()
    QUOTE_OR_TRY_CAST = auto()


_DEFAULT_DESCRIPTIONS = {
    SqlFailureReason.NOT_A_NUMBER: "The value '{}' cannot be read as a number",
    SqlFailureReason.MISLEADING_TEXT_ORDER: "Comparing '{}' with '{}' as text can give the wrong order",
}
_HINT_TEXTS = {
    SqlHint.PARSE_TIME: (
        "Specify the time format, as in to_timestamp(time, 'H:mm') >= to_timestamp('9:30', 'H:mm')."
    ),
    SqlHint.PARSE_DATE: (
        "To select a date range, set input.window instead. Or specify the column's format and write the "
        "other date with its year first, as in to_date(day, 'd/M/yyyy') >= '2026-02-01'. "
        "If the values are codes, prefix both with a letter, as in 'x' || code > 'x10-00-00'."
    ),
    SqlHint.REMOVE_SYMBOL: "Remove the currency or percent symbol, as in replace(price, '$', '') > 0.",
    SqlHint.CAST_TO_DOUBLE: (
        "The number does not fit an exact decimal. For approximate arithmetic, write cast(price AS double)."
    ),
    SqlHint.TRUNCATE_FRACTION: "To drop the fractional part, write cast(cast(price AS double) AS bigint).",
    SqlHint.SET_DECIMAL_SEPARATOR: (
        'Set input.decimal to the decimal separator: "," for 12,50, or "." for 1,250 and 12.50.'
    ),
    SqlHint.GUARD_DIVISOR: "To skip such rows, write the divisor as in nullif(quantity, 0).",
    SqlHint.COUNT_AS_ZERO: (
        "Fix the value. To count such lines as 0, write nullif(try_cast(price AS double), 'NaN')."
    ),
    SqlHint.QUOTE_OR_TRY_CAST: (
        "Fix the value. To compare with text, use quotes, as in code = '5'. To skip the rows that are "
        "not numeric, use try_cast, as in try_cast(price AS double) > 0."
    ),
}
_AMOUNT_HINT_TEXTS = _HINT_TEXTS | {
    SqlHint.REMOVE_SYMBOL: "Remove the currency or percent symbol, as in replace(price, '$', '').",
}


@dataclass(frozen=True)
class SqlExpression:
    """An expression from the configuration, as errors identify it.

    Attributes:
        setting: The key that holds it, such as ``input.where``.
        text: The SQL as the user wrote it.
        is_amount: Whether it computes the value that is summed for each line. Hints about dates, and about
            skipping rows that are not numeric, do not apply to an amount.
    """

    setting: str
    text: str
    is_amount: bool = False

    def __str__(self) -> str:
        return f"{self.setting}: {self.text}"


class SqlFailure(ValueError):
    """An expression failed on a row.

    Arrow's own failures are a ``ValueError`` too, so the evaluator handles both with one ``except`` clause.

    Attributes:
        reason: Why it failed.
        values: The offending text values, truncated to ``MAX_VALUE_LENGTH``. Empty if they are unknown.
        description: A sentence for the message. ``NOT_A_NUMBER`` and ``MISLEADING_TEXT_ORDER`` have a
            default, which quotes their one and two values.
    """

    def __init__(
        self, reason: SqlFailureReason, values: Sequence[str] = (), description: str | None = None
    ) -> None:
        self.reason = reason
        self.values = [value[:MAX_VALUE_LENGTH] for value in values]
        if description is None:
            description = _DEFAULT_DESCRIPTIONS[reason].format(*self.values)
        self.description = description
        super().__init__(self.reason, self.values, self.description)

    def __str__(self) -> str:
        return self.description

    @staticmethod
    def from_arrow_error(error: ValueError) -> SqlFailure:
        """Classify the failure of an Arrow compute function, which only its message identifies."""
        message = str(error)
        if "zero" in message.lower():
            reason = SqlFailureReason.DIVISION_BY_ZERO
        elif message == "overflow":
            reason = SqlFailureReason.INTEGER_OVERFLOW
        else:
            reason = SqlFailureReason.OTHER
        return SqlFailure(reason, description=message)


def generate_failure_sql(reason: SqlFailureReason, *value_sqls: str) -> str:
    """Return Spark SQL that fails the query with a marker, which ``parse_failure_marker`` reads.

    Args:
        reason: A reason that has a default description.
        value_sqls: For each offending value, SQL that gives it as a string that is not null.
    """
    encoded_values = ", ',', ".join(f"hex(left({sql}, {MAX_VALUE_LENGTH}))" for sql in value_sqls)
    return f"raise_error(concat('{_MARKER}=[{reason}:', {encoded_values}, ']'))"


def parse_failure_marker(trace: str) -> SqlFailure | None:
    """Return the failure that the SQL of ``generate_failure_sql`` raised, if Spark's ``trace`` has one."""
    match = _MARKER_PATTERN.search(trace)
    if match is None:
        return None
    values = [bytes.fromhex(digits).decode(errors="replace") for digits in match["values"].split(",")]
    return SqlFailure(SqlFailureReason(match["reason"]), values)


def create_invalid_sql_error(
    expression: SqlExpression, cause: str, column_names: Sequence[str]
) -> InputError:
    """Create the error for an expression that cannot be parsed or resolved.

    Args:
        expression: The expression that was rejected.
        cause: The message of the parser or the analyzer.
        column_names: The columns that the expression could refer to.
    """
    return InputError(
        ErrorCode.INVALID_SQL,
        f"{expression} is not valid here: {cause}\nThe columns are: {format_list(column_names)}.",
        hint="Put text in 'single quotes', and a name with spaces in `backticks`.",
        setting=expression.setting,
        value=expression.text,
        available_columns=list(column_names),
    )


def create_sql_evaluation_error(
    failure: SqlFailure, expressions: Sequence[SqlExpression], origin: str
) -> InputError:
    """Create the error for an expression that failed on a row.

    Args:
        failure: The reason and the offending values.
        expressions: The expression that failed. Spark does not report which one did, so it passes all
            those of the query. The hint is then the one for the first, and ``setting`` is None unless all
            have the same setting.
        origin: The name of the input, such as its path or table.
    """
    is_amount = expressions[0].is_amount
    hint_name = _select_hint(failure, is_amount=is_amount)
    hint_texts = _AMOUNT_HINT_TEXTS if is_amount else _HINT_TEXTS
    settings = list(dict.fromkeys(expression.setting for expression in expressions))
    subject = " or ".join(map(str, expressions))
    return InputError(
        ErrorCode.SQL_EVALUATION_FAILED,
        f"{subject} fails on a row of {origin}: {failure.description.rstrip('.')}.",
        hint=hint_texts[hint_name],
        setting=settings[0] if len(settings) == 1 else None,
        settings=settings,
        origin=origin,
        reason=failure.reason,
        values=failure.values,
        hint_name=hint_name,
    )


def _select_hint(failure: SqlFailure, *, is_amount: bool) -> SqlHint:
    """Select a hint by the values as well as the reason: one that suits a code would discard a price."""
    values = failure.values
    if not is_amount:
        if any(re.match(_TIME_OF_DAY_PATTERN, value) for value in values):
            return SqlHint.PARSE_TIME
        if any(re.match(DATE_LIKE_PATTERN, value) for value in values):
            return SqlHint.PARSE_DATE
    if any(re.search(_CURRENCY_OR_PERCENT_PATTERN, value) for value in values):
        return SqlHint.REMOVE_SYMBOL
    if failure.reason is SqlFailureReason.DECIMAL_OVERFLOW:
        return SqlHint.CAST_TO_DOUBLE
    has_fraction = any(re.fullmatch(_FRACTIONAL_NUMBER_PATTERN, value) for value in values)
    if failure.reason is SqlFailureReason.NOT_AN_INTEGER and has_fraction:
        return SqlHint.TRUNCATE_FRACTION
    if any(re.fullmatch(_PUNCTUATED_NUMBER_PATTERN, value.strip()) for value in values):
        return SqlHint.SET_DECIMAL_SEPARATOR
    if failure.reason is SqlFailureReason.DIVISION_BY_ZERO:
        return SqlHint.GUARD_DIVISOR
    if is_amount:
        return SqlHint.COUNT_AS_ZERO
    return SqlHint.QUOTE_OR_TRY_CAST
