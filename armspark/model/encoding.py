"""Convert Arrow columns of any type to integer codes and to hashes.

A *code* is an index into an array of distinct values, or ``NULL_CODE`` for null.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from armspark.arrow import cast_or_null, decode_dictionary, get_string_buffers
from armspark.kernels.arrays import Int32Array, UInt64Array, mix_hashes
from armspark.kernels.lists import hash_texts

ArrowColumn: TypeAlias = pa.Array | pa.ChunkedArray

NULL_CODE = -1
NOT_FOUND = -1  # the result of find_indices for a value without a match

_SPLITMIX64_INCREMENT = np.uint64(0x9E3779B97F4A7C15)


def encode_column(column: ArrowColumn) -> tuple[Int32Array, pa.Array]:
    """Return the code of each row of ``column``, and the distinct non-null values that the codes refer to.

    If ``column`` is dictionary-encoded, the values include those of its dictionaries that no row uses.

    Example:
        >>> codes, values = encode_column(pa.array(["tea", None, "gin", "tea"]))
        >>> codes.tolist(), values.to_pylist()
        ([0, -1, 1, 0], ['tea', 'gin'])
    """
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    if pa.types.is_dictionary(column.type):
        if not chunks:
            return encode_column(pa.array([], column.type.value_type))
        return encode_dictionary_chunks(chunks)

    encoded_chunks = pc.dictionary_encode(pa.chunked_array(chunks, column.type)).chunks
    if not encoded_chunks:
        return np.empty(0, np.int32), pa.array([], column.type)
    codes = np.concatenate([_get_chunk_codes(chunk) for chunk in encoded_chunks], dtype=np.int32)
    return codes, encoded_chunks[-1].dictionary


def encode_dictionary_chunks(chunks: Sequence[pa.DictionaryArray]) -> tuple[Int32Array, pa.Array]:
    """Like ``encode_column``, for ``chunks`` with separate dictionaries. Only the dictionaries are hashed."""
    unified_codes, values = encode_column(pa.chunked_array([chunk.dictionary for chunk in chunks]))
    codes = np.empty(sum(len(chunk) for chunk in chunks), np.int32)
    row_start = 0
    dictionary_start = 0
    for chunk in chunks:
        row_end = row_start + len(chunk)
        dictionary_end = dictionary_start + len(chunk.dictionary)
        # A null row has the index -1, which wraps around to the appended NULL_CODE.
        code_mapping = np.append(unified_codes[dictionary_start:dictionary_end], np.int32(NULL_CODE))
        np.take(code_mapping, _get_chunk_codes(chunk), out=codes[row_start:row_end], mode="wrap")
        row_start = row_end
        dictionary_start = dictionary_end
    return codes, values


def build_dictionary_array(codes: NDArray[np.integer], values: pa.Array) -> pa.DictionaryArray:
    """Rebuild the column that has these ``codes`` and ``values``, with 16-bit indices if those suffice."""
    index_type = np.uint16 if len(values) <= np.iinfo(np.uint16).max else np.int32
    indices = codes.astype(index_type, copy=False)
    null_mask = codes < 0 if _has_null_code(codes) else None
    return pa.DictionaryArray.from_arrays(pa.array(indices, mask=null_mask), values, safe=False)


def find_indices(values: pa.Array, known_values: pa.Array) -> Int32Array:
    """Return the index of the first match in ``known_values`` for each of ``values``, or ``NOT_FOUND``.

    Null matches null. The types may differ: the integer 7 matches the known string "7", but not "007".
    """
    if pa.types.is_string(known_values.type):
        values = values.cast(known_values.type)
    else:
        values = decode_dictionary(values)
    cast_known_values = cast_or_null(known_values, values.type)
    # A known value that could not be cast has become null, but must not match a null.
    comparable_indices = pa.array(
        np.flatnonzero(pc.or_(cast_known_values.is_valid(), known_values.is_null())), pa.int32()
    )
    indices = comparable_indices.take(pc.index_in(values, cast_known_values.take(comparable_indices)))
    return indices.fill_null(NOT_FOUND).to_numpy(zero_copy_only=False, writable=True)


def group_rows(columns: Sequence[ArrowColumn], row_count: int) -> tuple[Int32Array, NDArray[np.int64]]:
    """Group the rows that are equal in every column. Null equals null.

    Args:
        columns: The grouping columns. Without any, all rows form one group.
        row_count: The length of each column.

    Returns:
        The group id of each row, and the index of one representative row for each group.
    """
    group_ids = np.zeros(row_count, np.int32)
    group_count = min(row_count, 1)
    for column_index, column in enumerate(columns):
        codes, values = encode_column(column)
        # The first column's codes are group ids already, unless it has nulls or unused dictionary values.
        if column_index > 0 or _has_null_code(codes) or pa.types.is_dictionary(column.type):
            radix = len(values) + 1  # includes NULL_CODE
            codes, values = encode_column(pa.array(group_ids.astype(np.int64) * radix + codes))
        group_ids = codes
        group_count = len(values)
    representative_rows = np.empty(group_count, np.int64)
    representative_rows[group_ids] = np.arange(row_count)
    return group_ids, representative_rows


def hash_rows(columns: Sequence[ArrowColumn], row_count: int) -> UInt64Array:
    """Return a deterministic, well-mixed hash of each of the ``row_count`` rows of ``columns``.

    Hashes can collide, so use them only to distribute rows, and never to identify one.
    """
    hashes = np.zeros(row_count, np.uint64)
    for column in columns:
        hashes += _hash_values(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column)
        mix_hashes(hashes)
    return hashes


def _hash_values(values: pa.Array) -> UInt64Array:
    """Return an unmixed hash of each value. Null has the hash of 0 or of the empty string."""
    if pa.types.is_signed_integer(values.type):
        return values.fill_null(0).to_numpy().astype(np.int64).view(np.uint64) + _SPLITMIX64_INCREMENT
    if pa.types.is_timestamp(values.type):
        return _hash_values(values.view(pa.int64()))
    if pa.types.is_date32(values.type):
        return _hash_values(values.view(pa.int32()))

    if not pa.types.is_binary(values.type):
        values = values.cast(pa.string()).cast(pa.binary())
    hashes = np.empty(len(values), np.uint64)
    offsets, data = get_string_buffers(values)
    hash_texts(offsets.astype(np.int64), np.require(data, requirements="W"), hashes)
    if values.null_count:  # the offsets of a null can span arbitrary bytes
        hashes[np.asarray(values.is_null())] = _hash_values(pa.array([b""]))
    return hashes


def _get_chunk_codes(chunk: pa.DictionaryArray) -> NDArray[np.integer]:
    """Return the indices of ``chunk`` into its own dictionary, with ``NULL_CODE`` for null."""
    indices = chunk.indices
    if indices.null_count:
        indices = indices.cast(pa.int32()).fill_null(NULL_CODE)
    return indices.to_numpy()


def _has_null_code(codes: NDArray[np.integer]) -> bool:
    return bool(codes.min(initial=0) < 0)
