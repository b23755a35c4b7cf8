"""Closed or maximal itemsets. Their subsets are not stored, so they are lists of items rather than a trie."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armspark.kernels.arrays import Int64Array, downcast_integers
from armspark.model.vocabulary import Vocabulary


class ItemsetBlock(NamedTuple):
    """A batch of itemsets in columnar form, in the narrowest integer types.

    Attributes:
        segment_ids: Per itemset, its segment.
        sizes: Per itemset, its number of items.
        item_ids: The items of all itemsets, concatenated, as indices into ``Vocabulary.items``. They are
            ascending within an itemset.
        freq: Per itemset, the number of baskets that contain it.
    """

    segment_ids: NDArray[np.integer]
    sizes: NDArray[np.integer]
    item_ids: NDArray[np.integer]
    freq: NDArray[np.integer]

    @staticmethod
    def from_parts(parts: Sequence[Sequence[NDArray[np.integer]]]) -> "ItemsetBlock":
        """Concatenate ``parts``, each of which is a block or has a block's four arrays in the same order."""
        columns = [downcast_integers(np.concatenate(chunks)) for chunks in zip(*parts, strict=True)]
        return ItemsetBlock(*columns)


@dataclass(frozen=True)
class CondensedItemsets:
    """The closed or the maximal itemsets of all segments. Its length is the number of itemsets.

    Attributes:
        vocabulary: The segments and items that the ids in ``blocks`` refer to.
        blocks: The itemsets.
    """

    vocabulary: Vocabulary
    blocks: list[ItemsetBlock]

    def __len__(self) -> int:
        return sum(len(block.freq) for block in self.blocks)

    def count_per_segment(self) -> Int64Array:
        """Return the number of itemsets in each segment."""
        segment_count = len(self.vocabulary.segments)
        itemset_counts = np.zeros(segment_count, np.int64)
        for block in self.blocks:
            itemset_counts += np.bincount(block.segment_ids.astype(np.int64), minlength=segment_count)
        return itemset_counts
