"""Encode Arrow columns as JSON text, without a Python loop over their rows."""

import json

import pyarrow as pa
import pyarrow.compute as pc

from armspark.arrow import is_integer_or_float, map_distinct_values
from armspark.results.list_columns import concat_strings, replace_list_values


def encode_json_value(value: object) -> str:
    """Return ``value`` as JSON. A type that JSON lacks, such as a date, becomes a string."""
    return json.dumps(value, ensure_ascii=False, default=str)


def encode_json_column(column: pa.Array) -> pa.Array:
    """Return each value of ``column`` as strict JSON, in a string array without nulls.

    JSON has no non-finite numbers, so these become the strings "Infinity", "-Infinity" and "NaN".
    """
    if pa.types.is_list(column.type):
        return encode_json_arrays(column).fill_null("null")
    if is_integer_or_float(column.type):
        return _encode_numbers(column).fill_null("null")
    return map_distinct_values(column, encode_json_value, pa.string())


def encode_json_arrays(lists: pa.ListArray) -> pa.Array:
    """Return each of ``lists`` as the text of a JSON array. A null list stays null."""
    joined_elements = pc.binary_join(replace_list_values(lists, encode_json_column(lists.flatten())), ", ")
    return concat_strings("[", joined_elements, "]")


def _encode_numbers(numbers: pa.Array) -> pa.Array:
    texts = numbers.cast(pa.string())
    if not pa.types.is_floating(numbers.type):
        return texts
    infinity_texts = pc.if_else(pc.less(numbers, 0), '"-Infinity"', '"Infinity"')
    non_finite_texts = pc.if_else(pc.is_nan(numbers), '"NaN"', infinity_texts)
    return pc.if_else(pc.is_finite(numbers), texts, non_finite_texts)
