"""Time one miner on one thread, from baskets in memory to itemsets with their counts.

Arguments: MINER PATH BASKET_COLUMN ITEM_COLUMN MIN_COUNT [KEEP]

MINER is "armspark", or a library and an algorithm, such as "pyfim eclat". The libraries are pyfim,
pyfim_count_only and rusket, and the algorithms are eclat and fpgrowth. KEEP is all, closed or maximal.

armspark and rusket are imported lazily, because the total time of a pyfim process is also reported.
Each ``mine_with_*`` function returns the number of itemsets.
"""

import gc
import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import fim
import numpy as np
from scipy.sparse import csr_matrix

from scripts.benchmark.programs.arrow_pyfim import convert_to_lists, read_basket_matrix

PYFIM_TARGET_BY_KEEP = {"all": "s", "closed": "c", "maximal": "m"}
MAX_TRIE_NODES = 10**8
WARMUP_BASKET_COUNT = 1000
WARMUP_MIN_COUNT = 999


def mine_with_armspark(keep: str, matrix: csr_matrix, min_count: int) -> int:
    """Count and rank the items, sort the baskets, and search. A peer does all of that in its one call."""
    from armspark.kernels.itemsets.closed_search import mine_condensed_itemsets
    from armspark.kernels.itemsets.prefixes import partition_rows
    from armspark.kernels.itemsets.search import FrequentItemsetSearch
    from armspark.kernels.lists import count_occurrences

    basket_count, item_count = matrix.shape
    item_codes = matrix.indices.astype(np.int32)
    support_counts = count_occurrences(item_codes, item_count)

    # Rank 1 is the most frequent item. Rank 0 is reserved for infrequent items.
    codes_by_rank = np.argsort(-support_counts)
    ranks = np.arange(1, item_count + 1, dtype=np.int32)
    rank_of_code = np.empty(item_count, np.int32)
    rank_of_code[codes_by_rank] = ranks

    # Use a single partition: every basket is in chunk 0, and every rank is in slice 0.
    basket_offsets = matrix.indptr.astype(np.int64)
    chunk_of_basket = np.zeros(basket_count, np.int32)
    slice_of_rank = np.zeros(item_count + 1, np.int32)
    needs_full_rows = keep != "all"
    (rows,) = partition_rows(
        basket_offsets, item_codes, rank_of_code, chunk_of_basket, slice_of_rank, (1, 1), needs_full_rows
    )

    if keep == "all":
        support_by_rank = np.append(0, support_counts[codes_by_rank])
        search = FrequentItemsetSearch(rows, support_by_rank, ranks, max_length=None)
        tries, _ = search.mine_roots(ranks, min_count, MAX_TRIE_NODES)
        return sum(len(trie.item) for trie in tries)

    is_maximal = keep == "maximal"
    blocks = list(mine_condensed_itemsets(rows, item_count, ranks, min_count, None, is_maximal=is_maximal))
    return sum(len(itemset_supports) for *_, itemset_supports in blocks)


def mine_with_pyfim(algorithm: str, keep: str, baskets: list[list[int]], min_count: int) -> int:
    """List the itemsets with their absolute supports, as Python tuples."""
    mine = getattr(fim, algorithm)
    return len(mine(baskets, target=PYFIM_TARGET_BY_KEEP[keep], supp=-min_count, report="a"))


def mine_with_pyfim_count_only(algorithm: str, baskets: list[list[int]], min_count: int) -> int:
    """Request only the number of itemsets by size and support, so that pyfim does not enumerate them."""
    mine = getattr(fim, algorithm)
    pattern_spectrum = mine(baskets, target="s", supp=-min_count, report="#")
    return round(sum(dict(pattern_spectrum).values()))


def mine_with_rusket(algorithm: str, matrix: csr_matrix, min_count: int) -> int:
    """Call rusket's native function, which returns flat arrays."""
    from rusket import _rusket

    mine = getattr(_rusket, f"{algorithm}_from_csr")
    basket_offsets = matrix.indptr.astype(np.int32)
    item_codes = matrix.indices.astype(np.int32)
    itemset_supports, *_ = mine(basket_offsets, item_codes, matrix.shape[1], min_count)
    return len(itemset_supports)


def main(
    miner: str, path: str, basket_column: str, item_column: str, min_count: str, keep: str = "all"
) -> None:
    os.environ["RAYON_NUM_THREADS"] = "1"  # Limits rusket to one thread.
    gc.disable()

    library, _, algorithm = miner.partition(" ")
    mine_by_library: dict[str, Callable[[Any, int], int]] = {
        "armspark": partial(mine_with_armspark, keep),
        "pyfim": partial(mine_with_pyfim, algorithm, keep),
        "pyfim_count_only": partial(mine_with_pyfim_count_only, algorithm),
        "rusket": partial(mine_with_rusket, algorithm),
    }
    mine = mine_by_library[library]

    matrix = read_basket_matrix(path, basket_column, item_column, int(min_count))
    matrix.sort_indices()
    baskets = convert_to_lists(matrix) if library.startswith("pyfim") else matrix

    # Load the library and its compiled code before the timed call.
    mine(baskets[:WARMUP_BASKET_COUNT], WARMUP_MIN_COUNT)

    start_time = time.perf_counter()
    itemset_count = mine(baskets, int(min_count))
    seconds = time.perf_counter() - start_time
    print(json.dumps({"seconds": seconds, "itemsets": itemset_count}))


if __name__ == "__main__":
    main(*sys.argv[1:])
