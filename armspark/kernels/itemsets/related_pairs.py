"""The pairs of items that no itemset may contain, such as a product and its own category.

Each rank has a sorted list of the lower ranks that it is related to, and a test is a binary search in it.
"""

from typing import NamedTuple

import numpy as np

from armspark.kernels.arrays import Int32Array, Int64Array, lengths_to_offsets
from armspark.kernels.jit import compile_inline
from armspark.kernels.sorting import is_in_sorted_span


class RelatedPairs(NamedTuple):
    """Pairs of ranks, indexed by the higher rank.

    Example:
        The pairs (1, 3), (3, 2) and (1, 2):

        >>> pairs = build_related_pairs(np.array([1, 3, 1]), np.array([3, 2, 2]), 3)
        >>> pairs.offsets.tolist(), pairs.lower_ranks.tolist()
        ([0, 0, 0, 1, 3], [1, 1, 2])

    Attributes:
        offsets: Rank ``r`` is related to ``lower_ranks[offsets[r]:offsets[r + 1]]``.
        lower_ranks: The concatenated lists, each in ascending order.
    """

    offsets: Int64Array
    lower_ranks: Int32Array


NO_RELATED_PAIRS = RelatedPairs(offsets=np.empty(0, np.int64), lower_ranks=np.empty(0, np.int32))


def build_related_pairs(first_ranks: Int32Array, second_ranks: Int32Array, max_rank: int) -> RelatedPairs:
    """Index pairs of ranks. Duplicates are removed, and so is a pair with rank 0, an infrequent item.

    Args:
        first_ranks: One rank of each pair.
        second_ranks: The other rank of each pair.
        max_rank: The highest rank in the segment.
    """
    lower_ranks = np.minimum(first_ranks, second_ranks)
    higher_ranks = np.maximum(first_ranks, second_ranks).astype(np.int64)
    pair_keys = np.unique((higher_ranks << 32 | lower_ranks)[lower_ranks > 0])
    pair_counts = np.bincount(pair_keys >> 32, minlength=max_rank + 1)
    # The cast keeps the low 32 bits of each key, which are the lower rank.
    return RelatedPairs(offsets=lengths_to_offsets(pair_counts), lower_ranks=pair_keys.astype(np.int32))


@compile_inline
def are_related(related_pairs: RelatedPairs, higher_rank: int, lower_rank: int) -> bool:
    """Look up a pair of ranks.

    Args:
        related_pairs: The index, which may be ``NO_RELATED_PAIRS``.
        higher_rank: The rank of the rarer item.
        lower_rank: The rank of the more frequent item.

    Returns:
        True if no itemset may contain both.
    """
    if not len(related_pairs.lower_ranks):
        return False
    start = related_pairs.offsets[higher_rank]
    stop = related_pairs.offsets[higher_rank + 1]
    return stop > start and is_in_sorted_span(related_pairs.lower_ranks, start, stop, lower_rank)
