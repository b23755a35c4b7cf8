"""Operations on Arrow types, arrays and record batches, with or without dictionary encoding."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

T = TypeVar("T")

UTC_TIMESTAMP = pa.timestamp("us", "UTC")

# Every batch carries its entire dictionary, so a larger one costs more than it saves.
_MAX_DICTIONARY_LENGTH = 1 << 15
_OFFSET_BYTES = 4  # of one offset in a string or binary array

_SPARK_EQUIVALENT_TYPES = {
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
    pa.date64(): pa.date32(),
    # Spark has no unsigned or half-precision types, and reads each as the next wider type.
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
}


def normalize_type(data_type: pa.DataType) -> pa.DataType:
    """Return the type that every engine uses for ``data_type``: Spark's equivalent, without dictionaries."""
    if pa.types.is_dictionary(data_type):
        return normalize_type(data_type.value_type)
    if isinstance(data_type, pa.BaseExtensionType):  # such as a UUID
        return normalize_type(data_type.storage_type)
    if isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return pa.list_(normalize_type(data_type.value_type))
    if pa.types.is_struct(data_type):
        return pa.struct((field.name, normalize_type(field.type)) for field in data_type)
    if pa.types.is_timestamp(data_type):
        return UTC_TIMESTAMP if data_type.tz else pa.timestamp("us")
    if pa.types.is_fixed_size_binary(data_type):
        return pa.binary()
    return _SPARK_EQUIVALENT_TYPES.get(data_type, data_type)


def format_type(data_type: pa.DataType) -> str:
    """Format ``data_type`` for a message. A list is written as in Spark, such as ``array<string>``."""
    if pa.types.is_list(data_type):
        return f"array<{format_type(data_type.value_type)}>"
    return str(data_type)


def is_integer_or_float(data_type: pa.DataType) -> bool:
    """Return True if ``data_type`` is an integer or a floating-point type. A decimal is neither."""
    return bool(pa.types.is_integer(data_type) or pa.types.is_floating(data_type))


def is_dictionary_string(data_type: pa.DataType) -> bool:
    """Return True if ``data_type`` is a dictionary-encoded string, or a list of them."""
    element_type = data_type.value_type if pa.types.is_list(data_type) else data_type
    return pa.types.is_dictionary(element_type) and pa.types.is_string(element_type.value_type)


def cast_to_type(values: pa.Array, data_type: pa.DataType) -> pa.Array:
    """Cast ``values`` to the normalized ``data_type``, but keep dictionary-encoded strings encoded.

    Nanoseconds are truncated. Struct fields are matched by name, ignoring case, and a missing field is null.
    """
    if pa.types.is_dictionary(values.type) and data_type == pa.string():
        return values.cast(pa.dictionary(pa.int32(), data_type))
    if values.type == data_type or is_dictionary_string(values.type):
        return values
    if pa.types.is_struct(data_type) and pa.types.is_struct(values.type):
        return _cast_structs(values, data_type)
    if pa.types.is_list(data_type) and pa.types.is_nested(data_type.value_type) and values.type != pa.null():
        return _cast_nested_lists(values, data_type)
    return values.cast(options=pc.CastOptions(data_type, allow_time_truncate=True))


def find_struct_field(data_type: pa.DataType, name: str) -> pa.Field | None:
    """Return the field ``name`` of ``data_type``, or None if that is not a struct or has no such field.

    An exact match is preferred to one that differs in case.
    """
    if not pa.types.is_struct(data_type):
        return None
    matching_fields = [field for field in data_type if field.name.lower() == name.lower()]
    for field in matching_fields:
        if field.name == name:
            return field
    return matching_fields[0] if matching_fields else None


def extract_nested_field(values: pa.Array, field_path: Sequence[str]) -> pa.Array | None:
    """Return the field at ``field_path`` in the nested structs ``values``, or None if it is missing."""
    for name in field_path:
        field = find_struct_field(values.type, name)
        if field is None:
            return None
        values = pc.struct_field(values, [values.type.get_field_index(field.name)])
    return values


def cast_or_null(values: pa.Array, data_type: pa.DataType) -> pa.Array:
    """Cast ``values`` to ``data_type``. A value that cannot be cast becomes null."""
    try:
        return values.cast(data_type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        if len(values) <= 1:
            return pa.nulls(len(values), data_type)
    # Arrow fails for the entire array, so the invalid values are found by bisection.
    middle = len(values) // 2
    first_half = cast_or_null(values[:middle], data_type)
    second_half = cast_or_null(values[middle:], data_type)
    return pa.concat_arrays([first_half, second_half])


def mark_named_values(names: Sequence[str], values: pa.Array) -> NDArray[np.bool_]:
    """Return a mask of the ``values`` that equal one of the user's ``names``, cast to the values' type."""
    named_values = cast_or_null(pa.array(names, pa.string()), values.type).drop_null()
    return pc.is_in(values, named_values).to_numpy(zero_copy_only=False)


def find_matching_names(names: Sequence[str], values: pa.Array) -> set[str]:
    """Return those of the user's ``names`` that equal one of ``values``, when cast to the values' type."""
    name_array = pa.array(names, pa.string())
    has_match = pc.is_in(cast_or_null(name_array, values.type), values)
    return set(name_array.filter(has_match).to_pylist())


def convert_parquet_schema(parquet_schema: Any) -> pa.Schema:
    """Convert ``parquet_schema``, a ``pyarrow.parquet.ParquetSchema``, to a schema of normalized types.

    INT96, Spark's default for timestamps, holds instants. It becomes ``UTC_TIMESTAMP``.
    """
    leaf_columns = map(parquet_schema.column, range(len(parquet_schema)))
    int96_paths = {column.path for column in leaf_columns if column.physical_type == "INT96"}
    fields = []
    for field in parquet_schema.to_arrow_schema():
        data_type = UTC_TIMESTAMP if field.name in int96_paths else normalize_type(field.type)
        fields.append((field.name, data_type))
    return pa.schema(fields)


def decode_dictionary(values: pa.Array) -> pa.Array:
    """Cast ``values`` to their normalized type, if they are dictionary-encoded at any level of nesting."""
    if "dictionary" in str(values.type):
        return values.cast(normalize_type(values.type))
    return values


def decode_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Remove the dictionary encoding from every column of ``batch``."""
    return pa.record_batch([decode_dictionary(column) for column in batch.columns], batch.schema.names)


def find_null_indices(values: pa.Array) -> NDArray[np.int64]:
    """Return the indices of the nulls in ``values``, including those that refer to a null in a dictionary."""
    is_encoded = pa.types.is_dictionary(values.type)
    has_null_in_dictionary = is_encoded and values.dictionary.null_count > 0
    if not values.null_count and not has_null_in_dictionary:
        return np.empty(0, np.int64)
    if is_encoded:
        return np.flatnonzero(values.dictionary.is_null().take(values.indices).fill_null(True))
    return np.flatnonzero(values.is_null())


def take_as_dictionary(values: pa.Array, indices: Any) -> pa.Array:
    """Select values by index. Strings are returned dictionary-encoded, so that they are not copied.

    Args:
        values: The array to select from. If it is too long for a dictionary, the result is not encoded.
        indices: Valid indices into ``values`` as a NumPy or an Arrow array, or a ``ListArray`` of them.

    Returns:
        The value for each index or, for a ``ListArray``, a list of values for each list.
    """
    if isinstance(indices, pa.ListArray):
        elements = take_as_dictionary(values, indices.values)
        return pa.ListArray.from_arrays(indices.offsets, elements, mask=_get_null_mask(indices))
    if not pa.types.is_string(values.type) or len(values) > _MAX_DICTIONARY_LENGTH:
        return values.take(indices)
    if values.null_count:  # the Parquet writer supports a null index, but not a null in the dictionary
        return values.dictionary_encode().take(indices)
    return pa.DictionaryArray.from_arrays(indices, values, safe=False)


def map_distinct_values(
    values: pa.Array, function: Callable[[Any], Any], result_type: pa.DataType
) -> pa.Array:
    """Apply a Python function to every element of an array, with one call per distinct value.

    Args:
        values: The array, which may be dictionary-encoded.
        function: Takes and returns a Python value. It is called with None if ``values`` has a null.
        result_type: The Arrow type of the function's results.
    """
    if not pa.types.is_dictionary(values.type):
        values = values.dictionary_encode()
    # A dictionary can hold far more values than the array uses, so the indices are encoded again.
    used_indices = values.indices.dictionary_encode(null_encoding="encode")
    results = [function(value) for value in values.dictionary.take(used_indices.dictionary).to_pylist()]
    return pa.array(results, result_type).take(used_indices.indices)


def trim_strings(strings: pa.Array) -> pa.Array:
    """Remove the leading and trailing whitespace of ``strings``. A string that is then empty becomes null."""
    if pa.types.is_dictionary(strings.type):
        return pa.DictionaryArray.from_arrays(strings.indices, trim_strings(strings.dictionary), safe=False)
    if _can_skip_trimming(strings):
        return strings
    trimmed_strings = pc.utf8_trim_whitespace(strings)
    return pc.if_else(pc.equal(trimmed_strings, ""), None, trimmed_strings)


def get_string_buffers(strings: pa.Array) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Return the buffers of ``strings``, a string or binary array, without a copy.

    Returns:
        ``offsets`` and ``data``, such that element ``i`` is ``data[offsets[i]:offsets[i + 1]]``.
    """
    _, offset_buffer, data_buffer = strings.buffers()
    offsets = np.frombuffer(
        offset_buffer or bytes(_OFFSET_BYTES),  # an empty array may have no buffers
        np.int32,
        count=len(strings) + 1,
        offset=_OFFSET_BYTES * strings.offset,
    )
    return offsets, np.frombuffer(data_buffer or b"", np.uint8)


def replace_column(batch: pa.RecordBatch, name: str, values: pa.Array) -> pa.RecordBatch:
    """Return ``batch`` with ``values``, which may have another type, as its existing column ``name``."""
    return batch.set_column(batch.schema.get_field_index(name), name, values)


def batch_by_size(
    values: Iterable[T], min_size: float, get_size: Callable[[Any], float] = len
) -> Iterator[list[T]]:
    """Group consecutive values into lists.

    Args:
        values: The values to group.
        min_size: A list ends as soon as its total size reaches this. Only the last one can be smaller.
        get_size: Returns the size of a value.

    Example:
        >>> list(batch_by_size(["a", "bc", "defg", "h"], 3))
        [['a', 'bc'], ['defg'], ['h']]
    """
    group = []
    group_size = 0.0
    for value in values:
        group.append(value)
        group_size += get_size(value)
        if group_size >= min_size:
            yield group
            group = []
            group_size = 0
    if group:
        yield group


def concat_batches(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    """Concatenate one or more ``batches``. A single batch is returned unchanged.

    Several batches are decoded first, because Arrow cannot unify dictionaries that contain nulls.
    """
    if len(batches) == 1:
        return batches[0]
    columns = []
    # The iterators are lazy, so that the decoded chunks of all columns are not in memory at once.
    column_iterators = [map(decode_dictionary, batch.columns) for batch in batches]
    for column_chunks in zip(*column_iterators, strict=True):
        columns.append(pa.concat_arrays(column_chunks))
    return pa.record_batch(columns, batches[0].schema.names)


def _cast_structs(structs: pa.Array, struct_type: pa.DataType) -> pa.Array:
    field_arrays = []
    for field in struct_type:
        field_values = extract_nested_field(structs, [field.name])
        if field_values is None:
            field_arrays.append(pa.nulls(len(structs), field.type))
        else:
            field_arrays.append(decode_dictionary(cast_to_type(field_values, field.type)))
    return pa.StructArray.from_arrays(field_arrays, fields=list(struct_type), mask=_get_null_mask(structs))


def _cast_nested_lists(lists: pa.Array, list_type: pa.DataType) -> pa.Array:
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    offsets = pa.array(np.append(0, np.cumsum(lengths)), pa.int32())
    elements = cast_to_type(lists.flatten(), list_type.value_type)
    return pa.ListArray.from_arrays(offsets, elements, mask=_get_null_mask(lists))


def _get_null_mask(values: pa.Array) -> pa.Array | None:
    """Return the ``mask`` argument for Arrow's ``from_arrays``: the nulls of ``values``, or None if none."""
    return values.is_null() if values.null_count else None


def _can_skip_trimming(strings: pa.Array) -> bool:
    """Return True if a fast scan shows that no string is empty or has a byte that could be whitespace."""
    if not pa.types.is_string(strings.type) or len(strings) == 0:
        return False
    offsets, data = get_string_buffers(strings)
    if not np.diff(offsets).all():
        return False
    # As signed bytes, those of non-ASCII characters are negative, so Unicode whitespace also fails this test.
    return bool(data[offsets[0] : offsets[-1]].view(np.int8).min() > ord(" "))
