"""Mine rules with Arrow, SciPy and pyfim on one machine, and print their count. No tables are written.

Arguments: PATH BASKET_COLUMN ITEM_COLUMN MIN_COUNT MIN_CONFIDENCE
"""

import gc
import json
import sys
from itertools import pairwise

import fim
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.sparse import csr_matrix


def read_basket_matrix(path: str, basket_column: str, item_column: str, min_count: int) -> csr_matrix:
    """Read Parquet lines into a boolean matrix with a row per basket and a column per frequent item."""
    lines = pq.read_table(path, columns=[basket_column, item_column])
    if lines[item_column].null_count:
        lines = lines.drop_null()
    basket_ids = _encode_as_integers(lines[basket_column])
    item_ids = _encode_as_integers(lines[item_column])
    matrix = csr_matrix((np.ones(len(basket_ids), np.bool_), (basket_ids, item_ids)))
    frequent_item_ids = np.flatnonzero(np.bincount(matrix.indices) >= min_count)
    return matrix[:, frequent_item_ids]


def convert_to_lists(matrix: csr_matrix) -> list[list[int]]:
    """Convert a basket matrix to pyfim's input, which is a list of item ids per basket."""
    item_ids = matrix.indices.tolist()
    baskets = [item_ids[start:end] for start, end in pairwise(matrix.indptr.tolist())]
    # pyfim omits an item that occurs in every basket, so add one basket that contains no item.
    baskets.append([])
    return baskets


def _encode_as_integers(column: pa.ChunkedArray) -> np.ndarray:
    return column.dictionary_encode().combine_chunks().indices.to_numpy()


def main(path: str, basket_column: str, item_column: str, min_count: str, min_confidence: str) -> None:
    gc.disable()
    # The matrix is not kept in a variable, so that its memory is released before pyfim runs.
    baskets = convert_to_lists(read_basket_matrix(path, basket_column, item_column, int(min_count)))
    rules = fim.eclat(
        baskets,
        target="r",  # Association rules.
        supp=-int(min_count),  # A negative value is an absolute count.
        conf=100 * float(min_confidence),
        zmin=2,  # At least two items per rule.
        mode="o",  # A rule's support counts the baskets with both its antecedent and its consequent.
    )
    print(json.dumps({"rules": len(rules)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
