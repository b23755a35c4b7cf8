"""Parse lines of JSON with Arrow, and tell the type that holds a field's values."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from armspark.errors import ErrorCode, InputError
from armspark.inputs.text import TextOrigin
from armspark.text import format_list

_PLAIN_TYPES: dict[pa.DataType, set[type]] = {
    pa.bool_(): {bool},
    pa.int64(): {int},
    pa.float64(): {int, float},
}
# Text, a whole number with .0, or any other value that is no array, object or null.
_SCALAR = r'"((?:[^"\\\n]|\\.)*)"|(-?[0-9]+)\.0\b|(-?[0-9][-+.0-9eE]*|true|false|-?Infinity)'


def objects_of(block: str, origin: TextOrigin, first_line: int) -> Iterator[dict[str, Any]]:
    """Yield the objects of a few lines, to learn their fields. A line may also be an array of objects."""
    for number, line in enumerate(block.split("\n"), first_line):
        if not line.strip():
            continue
        parse_error = None
        try:
            value = json.loads(line)
        except (ValueError, RecursionError) as error:
            parse_error = error
            value = None
        for row in value if isinstance(value, list) else [value]:
            if not isinstance(row, dict):
                raise InputError(
                    ErrorCode.INVALID_JSON,
                    f"{origin}, line {number}: not a whole JSON object: {format_list([line], 1, 200)}",
                    hint="If the file is truncated, restore it. Write one object on each line.",
                    **origin.get_error_fields(number),
                ) from parse_error
            yield row


def type_of(values: Sequence[Any], *, is_id: bool) -> pa.DataType:
    """Return the type that holds all these values. Text holds any mixture, and no id is rounded."""
    present = [value for value in values if value is not None and value == value]
    kinds = set(map(type, present))
    if kinds == {list}:
        return pa.list_(type_of([element for value in present for element in value], is_id=is_id))
    if kinds == {dict} and any(present):
        fields, spellings = defaultdict(list), dict[str, str]()
        for value in present:
            for name, inner in value.items():
                fields[spellings.setdefault(name.lower(), name)].append(inner)
        return pa.struct({name: type_of(inner, is_id=is_id) for name, inner in fields.items()})
    if kinds and kinds <= {int, float} and (is_id or kinds == {int}):
        if all(map(_is_long, present)):
            return pa.int64()
        return pa.float64() if all(abs(number) < 2**53 for number in present) else pa.string()
    return next((kind for kind, taken in _PLAIN_TYPES.items() if kinds and kinds <= taken), pa.string())


def table_of(
    block: str, schema: pa.Schema, origin: TextOrigin, first_line: int, *, only_these: bool
) -> pa.Table:
    """Return the fields of ``schema``. With ``only_these``, any other field is an error."""
    try:
        return _table(block, schema, only_these)
    except ValueError as error:
        parse_error = error
    lines, start = block.split("\n"), 0
    while len(lines) > 1:  # Arrow names no line, so the first bad one is found by halves
        middle = len(lines) // 2
        try:
            _table("\n".join(lines[:middle]), schema, only_these)
            lines, start = lines[middle:], start + middle
        except ValueError:
            lines = lines[:middle]
    line = first_line + start
    rows = list(objects_of(lines[0], origin, line))
    if only_these and (unknown := {name for row in rows for name in row} - set(schema.names)):
        raise InputError(
            ErrorCode.INVALID_JSON,
            f"{origin}, line {line}: the item {format_list([min(unknown)])} is not in the lines that were "
            "sampled for items.",
            hint="Write every item on every line, or use layout: baskets.",
            column=min(unknown),
            **origin.get_error_fields(line),
        ) from parse_error
    raise _misfit(rows, schema, origin, line) or InputError(
        ErrorCode.INVALID_JSON,
        f"{origin}, line {line}: a field is repeated, or is not valid text: {format_list(lines, 1, 200)}",
        hint="Write each field once.",
        **origin.get_error_fields(line),
    ) from parse_error


def _table(block: str, schema: pa.Schema, only_these: bool) -> pa.Table:
    if block.lstrip()[:1] == "{":
        with suppress(pa.ArrowInvalid):
            return _parsed(block, schema, only_these)
    # Arrow converts no value, so all are put in quotes, read as text, and then cast.
    lines = pc.utf8_trim_whitespace(pc.split_pattern(pa.array([block]), "\n").flatten())
    lines = pc.replace_substring_regex(lines.filter(pc.not_equal(lines, "")), _SCALAR, r'"\1\2\3"')
    if "NaN" in block:  # as Python writes a missing number
        marked = pc.replace_substring_regex(lines, r'("(?:[^"\\]|\\.)*")|NaN', "\0\\1\0")
        lines = pc.replace_substring(pc.replace_substring(marked, "\0\0", "null"), "\0", "")
    if not len(lines):
        return schema.empty_table()
    if pc.match_substring_regex(lines, r"\A[\[{]").false_count:
        raise ValueError("a line is no object")
    arrays = pc.if_else(pc.starts_with(lines, "["), lines, pc.binary_join_element_wise("[", lines, "]", ""))
    text = "\n".join(pc.binary_join_element_wise('{"rows":', arrays, "}", "").to_pylist())
    outer = pa.schema({"rows": pa.list_(_all_text(pa.struct(schema)))})
    rows = _parsed(text, outer, only_these)["rows"].combine_chunks().flatten()
    if rows.null_count:
        raise ValueError("a row is null")
    return pa.table([rows.field(at).cast(field.type) for at, field in enumerate(schema)], schema)


def _parsed(text: str, schema: pa.Schema, only_these: bool) -> pa.Table:
    data = text.encode()
    return pa.json.read_json(
        pa.BufferReader(data),
        pa.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        pa.json.ParseOptions(
            explicit_schema=schema, unexpected_field_behavior="error" if only_these else "ignore"
        ),
    )


def _all_text(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct((field.name, _all_text(field.type)) for field in kind)
    return pa.list_(_all_text(kind.value_type)) if pa.types.is_list(kind) else pa.string()


def _misfit(
    rows: Collection[dict[str, Any]], schema: pa.Schema, origin: TextOrigin, line: int
) -> InputError | None:
    for field, row in ((field, row) for field in schema for row in rows):
        try:
            _table(json.dumps({field.name: row.get(field.name)}), pa.schema([field]), False)
        except ValueError:
            value = format_list([json.dumps(row[field.name])])
            return InputError(
                ErrorCode.INCONSISTENT_COLUMN_TYPE,
                f"{origin}, line {line}: {field.name} holds {value}, "
                f"but values of type {field.type} elsewhere.",
                hint="Write the field with the same type on every line, such as always in quotes.",
                column=field.name,
                value=value,
                expected_type=field.type,
                **origin.get_error_fields(line),
            )
    return None


def _is_long(number: float) -> bool:
    return abs(number) < (2**63 if isinstance(number, int) else 2**53) and number == int(number)
