"""Pack rules or itemsets into compact byte records, partition them by hash, and join records with equal keys.

A record's key is a set of tokens, which are non-negative integers, in any order. Its layout is::

    key length in bytes    varint
    key hash               3 bytes, little-endian
    row index              varint
    freq                   varint
    antecedent_freq        varint
    key                    one varint for each token

A varint holds 7 bits in each byte, lowest first. A byte's top bit is set if another byte follows.

Each token has a 56-bit *weight*, so that one order-independent sum gives a key's length and its hash::

    bits 0-19     length of the token's varint
    bits 20-43    hash that selects a slot of the hash table
    bits 44-55    hash that selects a bucket
"""

from typing import NamedTuple

import numpy as np

from armspark.kernels.arrays import Int32Array, Int64Array, UInt8Array, mix_hashes, to_int64
from armspark.kernels.jit import compile_helper, compile_kernel

LENGTH_BITS = 20
_LENGTH_MASK = (1 << LENGTH_BITS) - 1
_SLOT_BITS = 24
_BUCKET_BITS = 12
MAX_RECORD_BUCKETS = 1 << _BUCKET_BITS

_HASH_BYTES = _SLOT_BITS // 8
_MAX_HEADER_BYTES = 36
_MIN_RECORD_BYTES = 8  # four varints, the hash and one token

_VARINT_BITS = 7
_VARINT_MASK = 0x7F
_VARINT_CONTINUATION = 0x80


class RecordHeaders(NamedTuple):
    """The decoded headers of some records. Each array has one element for each record.

    Attributes:
        key_start: The offset of the key in the records' bytes.
        key_length: The length of the key, in bytes.
        key_hash: The key's 24-bit hash.
        row_index: The row that the record stands for.
        freq: The first count that was passed to ``pack_records``.
        antecedent_freq: The second count.
    """

    key_start: Int64Array
    key_length: Int64Array
    key_hash: Int64Array
    row_index: Int64Array
    freq: Int64Array
    antecedent_freq: Int64Array


class TokenLists(NamedTuple):
    """A dictionary-encoded column of token lists.

    Attributes:
        offsets: Row ``n`` has the codes ``codes[offsets[n]:offsets[n + 1]]``.
        codes: Indices into ``tokens`` and ``weights``.
        tokens: The token of each code.
        weights: The weight of each code's token, from ``compute_token_weights``.
    """

    offsets: Int32Array
    codes: Int32Array
    tokens: Int64Array
    weights: Int64Array


def compute_token_weights(tokens: Int64Array) -> Int64Array:
    """Return the weight of each of ``tokens``: its varint's length in the low bits, and its hash above."""
    hashes = (tokens + 1).view(np.uint64)
    mix_hashes(hashes)
    hash_bits = (hashes >> np.uint64(64 - _SLOT_BITS - _BUCKET_BITS)).astype(np.int64)
    varint_limits = 1 << np.arange(_VARINT_BITS, 63, _VARINT_BITS)
    varint_lengths = 1 + np.searchsorted(varint_limits, tokens, side="right")
    return hash_bits << LENGTH_BITS | varint_lengths


def pack_records(
    key_columns: list[TokenLists],
    row_indices: Int64Array,
    freq: Int64Array,
    antecedent_freq: Int64Array,
    bucket_count: int,
) -> list[UInt8Array]:
    """Encode one record for each row, and partition the records by the hash of their keys.

    Args:
        key_columns: A row's key is its tokens in all of these columns.
        row_indices: The index to store for each row.
        freq: The first count to store for each row.
        antecedent_freq: The second count to store for each row.
        bucket_count: The number of buckets, at most ``MAX_RECORD_BUCKETS``.

    Returns:
        The bytes of each bucket's records.
    """
    row_count = len(row_indices)
    key_weights = np.zeros(row_count, np.int64)
    for column in key_columns:
        accumulate_token_weights(column, key_weights)

    total_key_bytes = int((key_weights & _LENGTH_MASK).sum())
    data = np.empty(total_key_bytes + _MAX_HEADER_BYTES * row_count, np.uint8)
    bucket_ends = np.zeros(bucket_count, np.int64)
    key_cursors = np.empty(row_count, np.int64)
    write_headers(key_weights, row_indices, freq, antecedent_freq, bucket_ends, key_cursors, data)
    for column in key_columns:
        write_tokens(column, key_cursors, data)
    return np.split(data[: bucket_ends[-1]], bucket_ends[:-1])


def match_records(
    left_buffers: list[UInt8Array], right_buffers: list[UInt8Array]
) -> tuple[RecordHeaders, RecordHeaders, Int64Array]:
    """Join the records of one bucket by key.

    Args:
        left_buffers: The left records, from ``pack_records``.
        right_buffers: The right records. Their keys must be distinct.

    Returns:
        The left headers, the right headers, and for each left record the index of the right record
        with an equal key, or -1.
    """
    data = np.concatenate([np.empty(0, np.uint8), *left_buffers, *right_buffers])
    left_byte_count = sum(map(len, left_buffers))
    left = _decode_headers(data, 0, left_byte_count)
    right = _decode_headers(data, left_byte_count, len(data))

    right_count = len(right.row_index)
    slot_bits = min((2 * right_count).bit_length(), _SLOT_BITS)
    slots = np.full(1 << slot_bits, -1, np.int32)
    chain = np.empty(right_count, np.int32)
    matches = np.empty(len(left.row_index), np.int64)
    join_records_by_key(data, left, right, slots, chain, matches)
    return left, right, matches


def _decode_headers(data: UInt8Array, start: int, end: int) -> RecordHeaders:
    max_record_count = (end - start) // _MIN_RECORD_BYTES
    buffers = RecordHeaders(*np.empty((len(RecordHeaders._fields), max_record_count), np.int64))
    record_count = read_headers(data, start, end, buffers)
    return RecordHeaders(*(buffer[:record_count] for buffer in buffers))


# The kernels cast some indices to unsigned types, so that Numba omits its handling of negative indices.


@compile_kernel
def accumulate_token_weights(column: TokenLists, key_weights: Int64Array) -> None:
    """Add the weights of each row's tokens in ``column`` to that row's element of ``key_weights``."""
    for row in range(len(key_weights)):
        key_weight = key_weights[row]
        for position in range(column.offsets[row], column.offsets[row + 1]):
            code = column.codes[np.uint32(position)]
            key_weight += column.weights[np.uint32(code)]
        key_weights[row] = key_weight


@compile_kernel
def write_headers(
    key_weights: Int64Array,
    row_indices: Int64Array,
    freq: Int64Array,
    antecedent_freq: Int64Array,
    bucket_ends: Int64Array,
    key_cursors: Int64Array,
    data: UInt8Array,
) -> None:
    """Lay out the records bucket by bucket, and write their headers.

    Args:
        key_weights: The sum of the token weights of each row's key.
        row_indices: The index to store for each row.
        freq: The first count to store for each row.
        antecedent_freq: The second count to store for each row.
        bucket_ends: One zero for each bucket. Receives the offset in ``data`` at which each bucket ends.
        key_cursors: Receives the offset in ``data`` at which each row's key is to be written.
        data: Receives the headers. It must be large enough for all headers and keys.
    """
    bucket_count = len(bucket_ends)

    # Sum the size of each bucket, in bytes.
    for row in range(len(key_weights)):
        key_length = key_weights[row] & _LENGTH_MASK
        header_length = (
            _get_varint_length(key_length)
            + _HASH_BYTES
            + _get_varint_length(row_indices[row])
            + _get_varint_length(freq[row])
            + _get_varint_length(antecedent_freq[row])
        )
        bucket_ends[_get_bucket(key_weights[row], bucket_count)] += header_length + key_length

    # Replace each size with the bucket's start. Writing the records advances it to the bucket's end.
    bucket_start = 0
    for bucket in range(bucket_count):
        bucket_size = bucket_ends[bucket]
        bucket_ends[bucket] = bucket_start
        bucket_start += bucket_size

    for row in range(len(key_weights)):
        bucket = _get_bucket(key_weights[row], bucket_count)
        key_length = key_weights[row] & _LENGTH_MASK
        offset = _write_varint(data, bucket_ends[bucket], key_length)
        for byte in range(_HASH_BYTES):
            data[offset + byte] = key_weights[row] >> (LENGTH_BITS + 8 * byte) & 0xFF
        offset = _write_varint(data, offset + _HASH_BYTES, row_indices[row])
        offset = _write_varint(data, offset, freq[row])
        offset = _write_varint(data, offset, antecedent_freq[row])
        key_cursors[row] = offset
        bucket_ends[bucket] = offset + key_length


@compile_kernel
def write_tokens(column: TokenLists, key_cursors: Int64Array, data: UInt8Array) -> None:
    """Append one column's tokens to each row's key.

    Args:
        column: The tokens of each row.
        key_cursors: The offset in ``data`` of each row's next token. It is advanced past the written tokens.
        data: The records, as ``write_headers`` laid them out.
    """
    for row in range(len(key_cursors)):
        cursor = key_cursors[row]
        for position in range(column.offsets[row], column.offsets[row + 1]):
            code = column.codes[np.uint32(position)]
            cursor = _write_varint(data, cursor, column.tokens[np.uint32(code)])
        key_cursors[row] = cursor


@compile_kernel
def read_headers(data: UInt8Array, offset: int, end: int, headers: RecordHeaders) -> int:
    """Decode the headers of the records in ``data[offset:end]``.

    Args:
        data: The bytes of the records.
        offset: The start of the first record.
        end: The end of the last record.
        headers: Receives the headers. Each array needs an element for every record.

    Returns:
        The number of records.
    """
    record_count = 0
    while offset < end:
        key_length, offset = _read_varint(data, offset)
        headers.key_hash[record_count] = (
            to_int64(data[offset]) | to_int64(data[offset + 1]) << 8 | to_int64(data[offset + 2]) << 16
        )
        headers.row_index[record_count], offset = _read_varint(data, offset + _HASH_BYTES)
        headers.freq[record_count], offset = _read_varint(data, offset)
        headers.antecedent_freq[record_count], offset = _read_varint(data, offset)
        headers.key_start[record_count] = offset
        headers.key_length[record_count] = key_length
        offset += key_length
        record_count += 1
    return record_count


@compile_kernel
def join_records_by_key(
    data: UInt8Array,
    left: RecordHeaders,
    right: RecordHeaders,
    slots: Int32Array,
    chain: Int32Array,
    matches: Int64Array,
) -> None:
    """Build a chained hash table of the right records, and probe it with each left record.

    Args:
        data: The bytes of the records of both sides.
        left: The headers of the left records.
        right: The headers of the right records.
        slots: The hash table, filled with -1. Its length is a power of two. Receives the last right record
            of each slot.
        chain: Receives, for each right record, the previous record of the same slot, or -1.
        matches: Receives, for each left record, the right record with an equal key, or -1.
    """
    slot_mask = len(slots) - 1
    for right_index in range(len(chain)):
        slot = right.key_hash[right_index] & slot_mask
        chain[right_index] = slots[slot]
        slots[slot] = right_index

    # These reads miss the cache. In a separate loop, the processor overlaps them.
    for left_index in range(len(matches)):
        matches[left_index] = slots[left.key_hash[left_index] & slot_mask]

    for left_index in range(len(matches)):
        candidate = matches[left_index]
        while candidate >= 0:
            key_length = left.key_length[left_index]
            if (
                right.key_hash[candidate] == left.key_hash[left_index]
                and right.key_length[candidate] == key_length
                and _are_keys_equal(data, left.key_start[left_index], right.key_start[candidate], key_length)
            ):
                break
            candidate = to_int64(chain[candidate])
        matches[left_index] = candidate


@compile_helper
def _are_keys_equal(data: UInt8Array, left_start: int, right_start: int, key_length: int) -> bool:
    """Return True if the keys at two offsets of ``data``, each of ``key_length`` bytes, have equal tokens."""
    # Equal keys usually have their tokens in the same order, so compare the bytes first.
    differing_bits = 0
    for byte in range(key_length):
        differing_bits |= to_int64(data[np.uint64(left_start + byte)] ^ data[np.uint64(right_start + byte)])
    if not differing_bits:
        return True

    left_offset = left_start
    while left_offset < left_start + key_length:
        left_token, left_offset = _read_varint(data, left_offset)
        right_token = -1
        right_offset = right_start
        while right_token != left_token and right_offset < right_start + key_length:
            right_token, right_offset = _read_varint(data, right_offset)
        if right_token != left_token:
            return False
    return True


@compile_helper
def _get_bucket(key_weight: int, bucket_count: int) -> int:
    """Scale the bucket hash in ``key_weight`` to the range [0, ``bucket_count``)."""
    bucket_hash = key_weight >> (LENGTH_BITS + _SLOT_BITS) & (MAX_RECORD_BUCKETS - 1)
    return bucket_hash * bucket_count >> _BUCKET_BITS


@compile_helper
def _get_varint_length(number: int) -> int:
    """Return the number of bytes in the varint of ``number``."""
    length = 1
    while number >= _VARINT_CONTINUATION:
        number >>= _VARINT_BITS
        length += 1
    return length


@compile_helper
def _write_varint(data: UInt8Array, offset: int, number: int) -> int:
    """Write ``number`` to ``data`` at ``offset``, and return the offset after it."""
    while number >= _VARINT_CONTINUATION:
        data[np.uint64(offset)] = number & _VARINT_MASK | _VARINT_CONTINUATION
        number >>= _VARINT_BITS
        offset += 1
    data[np.uint64(offset)] = number
    return offset + 1


@compile_helper
def _read_varint(data: UInt8Array, offset: int) -> tuple[int, int]:
    """Return the number in ``data`` at ``offset``, and the offset after it."""
    number = 0
    shift = 0
    while data[np.uint64(offset)] >= _VARINT_CONTINUATION:
        number |= to_int64(data[np.uint64(offset)] & _VARINT_MASK) << shift
        shift += _VARINT_BITS
        offset += 1
    number |= to_int64(data[np.uint64(offset)]) << shift
    return number, offset + 1
