"""Carry Python values through a DataFrame, and route them to a chosen task.

A value is pickled and split into *pieces*, each of which is one row of ``PIECE_SCHEMA``.
"""

import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark import TaskContext

from armspark.engine.base import PICKLE_PROTOCOL
from armspark.errors import ArmsparkError, ErrorCode

MAX_PIECE_BYTES = 8 << 20

ADDRESS_COLUMN = "address"
PIECE_SCHEMA = pa.schema(
    {
        ADDRESS_COLUMN: pa.int32(),  # a persisted value's tag, or a result of compute_task_addresses
        "value_id": pa.binary(),
        "piece_index": pa.int32(),
        "piece_count": pa.int32(),
        "payload": pa.binary(),
    }
)

_SPARK_HASH_SEED = 42
# The probability that none of the candidates hashes to a particular task is about exp(-64).
_CANDIDATE_ADDRESSES_PER_TASK = 64


def get_task_index() -> int:
    """Return the partition index of the running Spark task, or 0 on the driver."""
    task_context = TaskContext.get()
    return task_context.partitionId() if task_context else 0


def serialize_values(addressed_values: Iterator[tuple[int, Any]]) -> Iterator[pa.RecordBatch]:
    """Pickle the value of each ``(address, value)`` pair, and yield a one-row batch per piece."""
    for value_index, (address, value) in enumerate(addressed_values):
        pickled_value = pa.py_buffer(pickle.dumps(value, PICKLE_PROTOCOL))
        value_id = f"{get_task_index()}/{value_index}".encode()  # a retried task produces the same ids
        piece_offsets = range(0, pickled_value.size, MAX_PIECE_BYTES)
        for piece_index, offset in enumerate(piece_offsets):
            payload = _wrap_as_binary_array(pickled_value[offset : offset + MAX_PIECE_BYTES])
            columns = [[address], [value_id], [piece_index], [len(piece_offsets)], payload]
            yield pa.record_batch(columns, PIECE_SCHEMA)


def deserialize_rows(rows: Iterable[Any]) -> Iterator[Any]:
    """Yield each value as soon as all its pieces have arrived.

    Args:
        rows: Tuples or Spark rows with the fields of ``PIECE_SCHEMA``, in any order.
    """
    incomplete_values: dict[bytes, dict[int, Any]] = defaultdict(dict)  # payloads by value id and piece index
    for _, value_id, piece_index, piece_count, payload in rows:
        value_key = bytes(value_id)  # a Spark row can hold a bytearray, which is not hashable
        incomplete_values[value_key][piece_index] = payload
        if len(incomplete_values[value_key]) < piece_count:
            continue
        payloads = incomplete_values.pop(value_key)
        if piece_count == 1:
            yield pickle.loads(payload)
        else:
            yield pickle.loads(b"".join(payloads[index] for index in range(piece_count)))


def deserialize_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[Any]:
    """Yield the values whose pieces are in ``batches``, which have the schema ``PIECE_SCHEMA``."""
    return deserialize_rows(_iter_piece_rows(batches))


def receive_shuffled_values(task_addresses: list[int], batches: Iterator[pa.RecordBatch]) -> Iterator[Any]:
    """Yield the values that a shuffle delivered to the running task.

    Args:
        task_addresses: The address of each task, from ``compute_task_addresses``.
        batches: The pieces that the task received.

    Raises:
        ArmsparkError: If a piece has the address of another task.
    """

    def validate_addresses(batch: pa.RecordBatch) -> pa.RecordBatch:
        task_index = get_task_index()
        addresses = set(batch[ADDRESS_COLUMN].to_pylist())
        if task_index >= len(task_addresses) or not addresses <= {task_addresses[task_index]}:
            raise ArmsparkError(
                ErrorCode.INTERNAL_ERROR,
                f"Spark's shuffle delivered a value to task {task_index}, but its hash selects another task.",
                hint="Report this as a bug in armspark.",
            )
        return batch

    return deserialize_batches(map(validate_addresses, batches))


def compute_task_addresses(task_count: int) -> list[int]:
    """Return, for each of ``task_count`` tasks, an integer that Spark's hash partitioning sends to it."""
    candidates = np.arange(_CANDIDATE_ADDRESSES_PER_TASK * task_count, dtype=np.uint32)
    task_indices = _hash_murmur3(candidates) % task_count
    _, first_candidates = np.unique(task_indices, return_index=True)  # each candidate equals its index
    return first_candidates.tolist()


def _hash_murmur3(values: NDArray[np.uint32]) -> NDArray[np.int32]:
    """Compute Spark's hash of 4-byte integers. The constants are those of MurmurHash3_x86_32."""
    blocks = _rotate_left(values * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593)
    hashes = _rotate_left(blocks ^ np.uint32(_SPARK_HASH_SEED), 13) * np.uint32(5) + np.uint32(0xE6546B64)
    hashes ^= np.uint32(values.itemsize)
    hashes ^= hashes >> np.uint32(16)
    hashes *= np.uint32(0x85EBCA6B)
    hashes ^= hashes >> np.uint32(13)
    hashes *= np.uint32(0xC2B2AE35)
    hashes ^= hashes >> np.uint32(16)
    return hashes.view(np.int32)


def _rotate_left(values: Any, bit_count: int) -> Any:
    return (values << np.uint32(bit_count)) | (values >> np.uint32(32 - bit_count))


def _wrap_as_binary_array(buffer: pa.Buffer) -> pa.Array:
    """Return a binary array whose only element is ``buffer``, without a copy."""
    offsets = pa.py_buffer(np.array([0, buffer.size], np.int32))
    return pa.Array.from_buffers(pa.binary(), 1, [None, offsets, buffer])


def _iter_piece_rows(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[Any, ...]]:
    """Yield the rows of ``batches``, without their addresses. The payloads are not copied."""
    for batch in batches:
        for value_id, piece_index, piece_count, payload in zip(*batch.columns[1:], strict=True):
            yield None, value_id.as_py(), piece_index.as_py(), piece_count.as_py(), payload.as_buffer()
