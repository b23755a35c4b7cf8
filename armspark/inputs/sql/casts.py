"""Convert Arrow values as Spark's ANSI mode does, and find the type in which two kinds of value meet."""

import datetime
import decimal
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from armspark.arrow import map_distinct_values
from armspark.engine.sql_errors import MAX_VALUE_LENGTH, SqlFailure, SqlFailureReason
from armspark.inputs.sql.terms import Term, UnsupportedError, applied, literal

_BLANKS = "".join(map(chr, range(33)))
_DECIMAL = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_DATE = re.compile(r"\+?([0-9]{4,7})(?:-([0-9][0-9]?)(?:-([0-9][0-9]?)(?:[ T].*)?)?)?", re.DOTALL)
_TRUTH = dict.fromkeys(("t", "true", "y", "yes", "1"), True) | dict.fromkeys(
    ("f", "false", "n", "no", "0"), False
)
_DIGITS = {pa.int8(): 3, pa.int16(): 5, pa.int32(): 10, pa.int64(): 20}
_ANY_DECIMAL = pa.decimal256(61, 30)
_EXACT = decimal.Context(prec=80, rounding=decimal.ROUND_HALF_UP)


def is_number(kind: pa.DataType) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def as_decimal(kind: pa.DataType) -> pa.DataType:
    return pa.decimal128(_DIGITS[kind], 0) if kind in _DIGITS else kind


def common_type(terms: Sequence[Term], widest: int = 38) -> pa.DataType:
    kinds = {term.type for term in terms} - {pa.null()}
    if len(kinds) <= 1:
        return kinds.pop() if kinds else pa.string()
    if all(map(types.is_integer, kinds)):
        return max(kinds, key=lambda kind: kind.bit_width)
    if all(map(is_number, kinds)):
        if any(map(types.is_floating, kinds)):
            return pa.float64()
        scale = max(as_decimal(kind).scale for kind in kinds)
        digits = scale + max(as_decimal(kind).precision - as_decimal(kind).scale for kind in kinds)
        if digits <= widest:
            return (pa.decimal128 if digits <= 38 else pa.decimal256)(digits, scale)
    elif len(times := kinds - {pa.string(), pa.date32()}) <= 1 and all(map(types.is_timestamp, times)):
        return times.pop() if times else pa.date32()
    raise UnsupportedError(f"{' with '.join(sorted(map(str, kinds)))} values")


def cast(term: Term, kind: pa.DataType, zone: str, *, or_null: bool = False) -> Term:
    if term.type == kind:
        return term
    if types.is_timestamp(kind) and term.type != pa.null():
        return _timestamp(term, kind, zone)
    convert = _conversion(term.type, kind, zone)

    def checked(values: pa.Array) -> pa.Array:
        results = convert(values)
        if results.null_count > values.null_count and not or_null:
            bad = values.filter(pc.and_(values.is_valid(), results.is_null()))[0].as_py()
            raise _create_cast_failure(str(bad), kind)
        return results

    return applied(checked, term)


def converted(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Return text or numbers as another kind of number, with null for those that do not fit."""
    return _conversion(values.type, kind, "UTC")(values)


def _conversion(given: pa.DataType, kind: pa.DataType, zone: str) -> Callable[[pa.Array], pa.Array]:
    """Return a function that gives null for a value which does not fit."""
    is_exact = types.is_integer(given) or types.is_decimal(given)
    # Arrow writes a very small decimal with an exponent, and doubles in other ways than Java.
    prints_alike = given in (pa.bool_(), pa.date32()) or (is_exact and as_decimal(given).scale <= 6)
    if given == pa.null() or (kind == pa.string() and prints_alike):
        return lambda values: values.cast(kind)
    if given == pa.string() and (is_number(kind) or kind in (pa.date32(), pa.bool_())):
        return partial(_from_text, kind)
    if types.is_floating(kind) and (types.is_integer(given) or types.is_floating(given)):
        return lambda values: values.cast(kind, safe=False)
    if types.is_floating(kind) and types.is_decimal(given):  # Arrow's own cast may miss the nearest double
        return lambda values: values.cast(pa.string()).cast(kind)
    if (types.is_integer(kind) and (is_number(given) or given == pa.bool_())) or (
        is_exact and is_number(kind)
    ):
        return partial(_from_number, kind)
    if types.is_timestamp(given) and kind == pa.date32():
        local = _zoned(zone) if given.tz else given
        return lambda values: pc.local_timestamp(values.cast(local)).cast(kind, safe=False)
    raise UnsupportedError(f"a cast from {given} to {kind}")


def _from_number(kind: pa.DataType, values: pa.Array) -> pa.Array:
    with suppress(pa.ArrowInvalid):
        return values.cast(kind)
    return map_distinct_values(
        values, lambda value: None if value is None else _fitted(decimal.Decimal(value), kind), kind
    )


def _from_text(kind: pa.DataType, texts: pa.Array) -> pa.Array:
    if is_number(kind):
        # Arrow neither rounds a decimal that it reads nor notices all that overflow.
        plain = "-?[0-9]+" if types.is_integer(kind) else _DECIMAL
        plain = r"-?[0-9]{1,30}(?:\.[0-9]{1,30})?" if types.is_decimal(kind) else plain
        with suppress(pa.ArrowInvalid):
            if not pc.match_substring_regex(texts, rf"\A{plain}\z").false_count:
                if not types.is_decimal(kind):
                    return texts.cast(kind)
                return pc.round(texts.cast(_ANY_DECIMAL), kind.scale, "half_towards_infinity").cast(kind)
    return map_distinct_values(
        texts, lambda text: None if text is None else _read(text.strip(_BLANKS), kind), kind
    )


def _read(text: str, kind: pa.DataType) -> Any:
    if kind == pa.bool_():
        return _TRUTH.get(text.lower())
    if kind == pa.date32():
        with suppress(ValueError):
            return (date := _DATE.fullmatch(text)) and datetime.date(
                *(int(part or 1) for part in date.groups())
            )
        return None
    if types.is_floating(kind):
        number = re.fullmatch(rf"({_DECIMAL})[dDfF]?|((?i:[+-]?inf(?:inity)?|nan)|[+-]NaN)", text)
        return number and float(number[1] or number[2])
    is_readable = re.fullmatch("[+-]?[0-9]+" if types.is_integer(kind) else _DECIMAL, text)
    return _fitted(decimal.Decimal(text), kind) if is_readable else None


def _fitted(number: decimal.Decimal, kind: pa.DataType) -> Any:
    """A whole number drops the fraction, and a decimal rounds half away from zero."""
    if not number.is_finite() or (number and number.adjusted() > 38):
        return None
    if types.is_integer(kind):
        return (
            int(number) if -(2 ** (kind.bit_width - 1)) <= int(number) < 2 ** (kind.bit_width - 1) else None
        )
    rounded = _EXACT.quantize(number, decimal.Decimal(1).scaleb(-kind.scale))
    return rounded if rounded.copy_abs() < 10 ** (kind.precision - kind.scale) else None


def _timestamp(term: Term, kind: pa.DataType, zone: str) -> Term:
    """Spark reads very many spellings of a time. We take the plain one, in a constant."""
    text = str(term.constant) if term.type in (pa.string(), pa.date32()) and not term.columns else ""
    if re.fullmatch(r"[12]\d{3}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?", text):
        with suppress(ValueError):
            local = pa.array([datetime.datetime.fromisoformat(text)], pa.timestamp("us"))
            return literal(
                (pc.assume_timezone(local, _zoned(zone).tz) if kind.tz else local).cast(kind)[0], kind
            )
    raise UnsupportedError(f"a cast from {term.type} to a timestamp")


def _zoned(zone: str) -> pa.DataType:
    try:
        pc.local_timestamp(pa.array([0], pa.timestamp("us", zone)))
    except pa.ArrowInvalid as error:
        raise UnsupportedError(f"the time zone {zone}") from error
    return pa.timestamp("us", zone)


def _create_cast_failure(value: str, target_type: pa.DataType) -> SqlFailure:
    if types.is_integer(target_type):
        reason = SqlFailureReason.NOT_AN_INTEGER
        expected = f"a whole number of {target_type.bit_width} bits"
    elif types.is_decimal(target_type):
        reason = SqlFailureReason.DECIMAL_OVERFLOW
        expected = f"a number of at most {target_type.precision - target_type.scale} digits before the point"
    elif is_number(target_type):
        reason = SqlFailureReason.NOT_A_NUMBER
        expected = "a number"
    elif target_type == pa.date32():
        reason = SqlFailureReason.NOT_A_DATE
        expected = "a date"
    else:
        reason = SqlFailureReason.NOT_A_BOOLEAN
        expected = "true or false"
    return SqlFailure(reason, [value], f"The value '{value[:MAX_VALUE_LENGTH]}' cannot be read as {expected}")
