"""Exact comparison and arithmetic for numbers that were text. Each operation is for Arrow and for Spark.

Left alone, Spark reads such text as an integer or a double, so 0.85 is 0 on Spark 3.5, long ids are equal,
and 0.1 * 3 is above 0.3.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armspark.engine.sql_errors import SqlFailure, SqlFailureReason
from armspark.inputs.sql import spelling
from armspark.inputs.sql.casts import converted
from armspark.inputs.sql.spelling import Spelling
from armspark.inputs.sql.terms import Operation, compare

PLACES = 12
NUMBER = pa.decimal128(19 + PLACES, PLACES)  # holds any 64-bit id
NUMBER_SQL = f"DECIMAL({NUMBER.precision}, {PLACES})"

_WIDE = pa.decimal256(NUMBER.precision, PLACES)
_TIE_BREAKERS = (pa.decimal128(38, 18), pa.decimal128(38, 0))
_COMPARISONS = {
    **{"=": pc.equal, "!=": pc.not_equal, "<": pc.less},
    **{"<=": pc.less_equal, ">": pc.greater, ">=": pc.greater_equal},
}


def reading(spelt: Spelling, *, or_null: bool = False) -> Operation:
    """From text to the plain spelling of its number."""
    if or_null:
        return Operation(spelt.plain, spelt.plain_sql)
    return Operation(spelt.strictly_plain, spelt.strictly_plain_sql)


def comparison(sign: str) -> Operation:
    """Of plainly spelt numbers, integers or decimals."""
    return Operation(partial(_compare, sign), partial(_compare_sql, sign))


def membership(numbers: Sequence[str]) -> Operation:
    """``IN`` for a plainly spelt number. The list may be long, so it is not a comparison for each."""

    def on_arrow(texts: pa.Array) -> pa.Array:
        def is_in(kind: pa.DataType, values: pa.Array) -> pa.Array:
            values = converted(values, kind)
            listed = converted(pa.array(numbers), kind).drop_null()
            if pa.types.is_floating(kind):  # adding 0 makes -0 the same value
                values, listed = pc.add(values, 0.0), pc.add(listed, 0.0)
            return pc.if_else(values.is_valid(), pc.is_in(values, listed), None)

        found = is_in(pa.float64(), texts)
        near = found.fill_null(False)
        exact = (is_in(kind, texts.filter(near)) for kind in _TIE_BREAKERS)
        return pc.replace_with_mask(found, near, pc.coalesce(*exact, True))

    def for_spark(text: str) -> str:
        def is_in(kind: str) -> str:
            listed = ", ".join(f"TRY_CAST('{number}' AS {kind})" for number in numbers)
            return f"TRY_CAST({text} AS {kind}) IN ({listed})"

        exact = (
            f"IF(TRY_CAST({text} AS {k}) IS NULL, NULL, ({is_in(k)}) IS TRUE)" for k in _tie_breakers_sql()
        )
        return f"{is_in('DOUBLE')} AND coalesce({', '.join(exact)}, true)"

    return Operation(on_arrow, for_spark)


def ordering(sign: str, spelt: Spelling) -> Operation:
    """Of two texts: as numbers where both are, and else as text, unless that would mislead."""

    def on_arrow(left: pa.Array, right: pa.Array) -> pa.Array:
        as_text = _COMPARISONS[sign](left, right)
        if spelling.are_iso(left) and spelling.are_iso(right):
            return as_text
        as_numbers = _compare(sign, spelt.plain(left), spelt.plain(right))
        if as_numbers.null_count > as_text.null_count:
            spelling.check_order(left.filter(as_numbers.is_null()), right.filter(as_numbers.is_null()))
        return pc.coalesce(as_numbers, as_text)

    def for_spark(left: str, right: str) -> str:
        as_numbers = _compare_sql(sign, "one", "other")
        plain = f"array({spelt.plain_sql(left)}), array({spelt.plain_sql(right)})"
        as_text = f"{left} {sign} {right}"
        verdict = (
            f"coalesce(zip_with({plain}, (one, other) -> {as_numbers})[0], "
            f"{spelling.checked_order_sql(left, right, as_text)})"
        )
        if not spelling.is_iso_day(day := right.strip("'")):
            return verdict
        # The commonest case. Its first half is what Spark can use to skip partitions and row groups.
        others = f"{left} < '2000' OR {left} >= '21' OR {left} BETWEEN '{day[:4]}.' AND '{day[:4]}:'"
        is_iso = f"substr({left}, 5, 1) = '-' AND substr({left}, 8, 1) = '-'"
        return f"({as_text} OR {others}) AND IF({is_iso}, {as_text}, {verdict})"

    return Operation(on_arrow, for_spark)


def arithmetic(sign: str) -> Operation:
    """Of two NUMBERs. The result is one too, rounded half away from zero."""

    def on_arrow(left: pa.Array, right: pa.Array) -> pa.Array:
        if sign in "+-":
            return _fitted((pc.add if sign == "+" else pc.subtract)(left, right))
        if sign != "%" and (result := _of_small_numbers(sign, left, right)) is not None:
            return result
        left, right = left.cast(_WIDE), right.cast(_WIDE)
        result = (pc.multiply if sign == "*" else pc.divide)(left, right)
        if sign == "%":
            times = pc.round(result, 0, "towards_zero").cast(pa.decimal256(NUMBER.precision + 1, 0))
            return _fitted(pc.subtract(left, pc.multiply(times, right)))
        return _fitted(pc.round(result, PLACES, "half_towards_infinity"))

    def for_spark(left: str, right: str) -> str:
        if sign not in "*/":
            return f"CAST({left} {sign} {right} AS {NUMBER_SQL})"
        # Spark rounds a wide product or quotient to 6 places, so the other 6 are moved out of its way.
        shifted = f"CAST({left} * 1000000 {sign} {right} AS DECIMAL({NUMBER.precision}, 6))"
        return f"CAST({shifted} * 0.000001 AS {NUMBER_SQL})"

    return Operation(on_arrow, for_spark, repeats_arguments=False)


def writing(spelt: Spelling) -> Operation:
    """From a NUMBER to text, without the zeros at its end."""
    mark = spelt.decimal or "."

    def on_arrow(numbers: pa.Array) -> pa.Array:
        distinct = numbers.dictionary_encode()
        texts = (f"{each:f}".rstrip("0").rstrip(".") for each in distinct.dictionary.to_pylist())
        return pa.array([text.replace(".", mark) for text in texts], pa.string()).take(distinct.indices)

    def for_spark(number: str) -> str:
        return f"replace(regexp_replace(CAST({number} AS STRING), '[.]?0+$', ''), '.', '{mark}')"

    return Operation(on_arrow, for_spark, repeats_arguments=False)


# pandas writes 2.0 for 2, which Spark does not read as an integer.
WITHOUT_ZERO_PLACES = Operation(
    partial(pc.replace_substring_regex, pattern=r"\.0*$", replacement=""),
    lambda text: f"regexp_replace({text}, '[.]0*$', '')",
    repeats_arguments=False,
)


def _compare(sign: str, left: pa.Array, right: pa.Array) -> pa.Array:
    """Doubles are fast and never reverse an order, so only what they make equal needs a closer look."""
    doubles = converted(left, pa.float64()), converted(right, pa.float64())
    verdicts, tied = compare(_COMPARISONS[sign], *doubles), pc.equal(*doubles).fill_null(False)
    if not tied.true_count:
        return verdicts
    left = left.filter(tied)
    right = right.filter(tied)
    closer = pa.nulls(tied.true_count, pa.bool_())
    for kind in _TIE_BREAKERS:
        if closer.null_count:
            closer = pc.coalesce(closer, _COMPARISONS[sign](converted(left, kind), converted(right, kind)))
    return pc.replace_with_mask(verdicts, tied, pc.coalesce(closer, verdicts.filter(tied)))


def _compare_sql(sign: str, left: str, right: str) -> str:
    def as_type(kind: str, sign: str = sign) -> str:
        return f"TRY_CAST({left} AS {kind}) {sign} TRY_CAST({right} AS {kind})"

    closer = ", ".join(map(as_type, (*_tie_breakers_sql(), "DOUBLE")))
    return f"IF({as_type('DOUBLE', '=')}, coalesce({closer}), {as_type('DOUBLE')})"


def _tie_breakers_sql() -> list[str]:
    return [f"DECIMAL({kind.precision}, {kind.scale})" for kind in _TIE_BREAKERS]


def _of_small_numbers(sign: str, left: pa.Array, right: pa.Array) -> pa.Array | None:
    """Multiply or divide prices and quantities as 64-bit integers, ten times as fast as wide decimals.

    Returns None unless all numbers have at most 6 places and, with their results, lie below 9 million.
    """
    millionths = []
    for numbers in (left, right):
        words = np.frombuffer(numbers.fill_null(1).buffers()[1] or b"", np.int64).reshape(-1, 2)
        low, high = words[0 if numbers.null_count else numbers.offset :][: len(numbers)].T
        millionths.append(low // 10**6)
        if (high != low >> 63).any() or (millionths[-1] * 10**6 != low).any():
            return None
    one, other = millionths
    if sign == "*":
        if np.abs(one * other.astype(np.float64)).max(initial=0) >= 9e18:
            return None
        result = one * other
    else:
        rest, divisor = np.abs(one), np.abs(other)
        if (rest >= 9 * 10**6 * divisor.astype(np.float64)).any():  # or the divisor is 0
            return None
        result = np.zeros_like(rest)
        for _ in range(2):  # long division, 6 places at a time
            digits, rest = np.divmod(rest * 10**6, divisor)
            result = result * 10**6 + digits
        result = (result + (2 * rest >= divisor)) * np.sign(one) * np.sign(other)
    is_valid = pc.and_(left.is_valid(), right.is_valid())
    words = np.stack([result, result >> 63], axis=1)
    return pa.Array.from_buffers(NUMBER, len(result), [is_valid.buffers()[1], pa.py_buffer(words)])


def _fitted(numbers: pa.Array) -> pa.Array:
    try:
        return numbers.cast(NUMBER)
    except pa.ArrowInvalid as error:
        description = "A result has over 19 digits before the point"
        raise SqlFailure(SqlFailureReason.DECIMAL_OVERFLOW, description=description) from error
