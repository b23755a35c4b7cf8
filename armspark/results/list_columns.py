"""Vectorized operations on columns of item lists and segment values, dictionary-encoded or not."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def get_list_lengths(lists: pa.ListArray) -> np.ndarray:
    """Return the number of values in each of ``lists``."""
    return np.diff(lists.offsets.to_numpy())


def get_parent_indices(lists: pa.ListArray) -> np.ndarray:
    """Return the row index of each value of ``lists.flatten()``."""
    return np.repeat(np.arange(len(lists)), get_list_lengths(lists))


def replace_list_values(lists: pa.ListArray, values: pa.Array) -> pa.ListArray:
    """Return lists with the lengths and nulls of ``lists``, whose flattened values are ``values``."""
    offsets = lists.offsets.to_numpy()
    return pa.ListArray.from_arrays(offsets - offsets[0], values, mask=lists.is_null())


def compute_dense_ranks(values: pa.Array) -> np.ndarray:
    """Rank ``values``, which must not be dictionary-encoded, from 1 in ascending order.

    Equal values have the same rank, there are no gaps, and null is last.
    """
    encoded_values = values.dictionary_encode(null_encoding="encode")
    distinct_ranks = pc.rank(encoded_values.dictionary).to_numpy().astype(np.int64)
    return distinct_ranks[encoded_values.indices.to_numpy()]


def concat_strings(*parts: pa.Array | str) -> pa.Array:
    """Concatenate ``parts``, which are string columns and constants, row by row."""
    return pc.binary_join_element_wise(*parts, "")


def encode_text_lines(*parts: pa.Array | str) -> pa.Buffer:
    """Return the UTF-8 bytes of ``concat_strings(*parts)``, with a newline after each row."""
    lines = concat_strings(*parts, "\n")
    _validity, _offsets, data = lines.buffers()
    byte_count = pc.sum(pc.binary_length(lines)).as_py()
    return data[:byte_count]
