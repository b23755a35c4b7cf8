"""The items that get a list of recommendations with ``recommend.per: item``."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armspark.kernels.arrays import BoolArray, Int32Array
from armspark.kernels.tries.matching import EncodedBaskets
from armspark.model.encoding import find_indices
from armspark.model.vocabulary import Vocabulary


@dataclass(frozen=True)
class SeedItems:
    """A run's frequent items and, with ``recommend.fill: bestsellers``, the items of a catalogue.

    Attributes:
        vocabulary: The run's vocabulary.
        display_columns: The items, then their labels if the run has any. Each column has the vocabulary's
            values, followed by those of the catalogue's other items.
        is_in_catalogue: By row of ``display_columns``. A catalogue item gets a list in every segment, and any
            other item only in the segments where it is frequent.
    """

    vocabulary: Vocabulary
    display_columns: list[pa.Array]
    is_in_catalogue: BoolArray

    @staticmethod
    def from_vocabulary(vocabulary: Vocabulary) -> SeedItems:
        """Return the frequent items of ``vocabulary`` alone."""
        return SeedItems(vocabulary, vocabulary.display_columns, np.zeros(len(vocabulary.items), np.bool_))

    @staticmethod
    def from_catalogue(
        vocabulary: Vocabulary, catalogue_items: pa.Array, catalogue_labels: pa.Table | None
    ) -> SeedItems:
        """Return the frequent items together with those of a catalogue.

        Args:
            vocabulary: The run's vocabulary.
            catalogue_items: Distinct items, with the type of ``vocabulary.items``.
            catalogue_labels: The columns ``item`` and ``label``, if the catalogue has labels.
        """
        extra_items = catalogue_items.filter(find_indices(catalogue_items, vocabulary.items) < 0).sort()
        items = pa.concat_arrays([vocabulary.items, extra_items])
        display_columns = [items]
        if vocabulary.labels is not None:
            extra_labels = _lookup_labels(extra_items, catalogue_labels)
            display_columns.append(pa.concat_arrays([vocabulary.labels, extra_labels]))
        return SeedItems(vocabulary, display_columns, np.asarray(pc.is_in(items, catalogue_items)))

    def estimate_list_count(self) -> int:
        """Return the approximate number of lists in all segments."""
        catalogue_list_count = len(self.vocabulary.segments) * int(self.is_in_catalogue.sum())
        return max(len(self.vocabulary), catalogue_list_count)

    def build_task_baskets(self, task_index: int, task_count: int) -> tuple[EncodedBaskets, Int32Array]:
        """Return every ``task_count``-th pair of segment and item, starting at ``task_index``.

        Returns:
            A basket of one item for each pair, and that item's row in ``display_columns``.
        """
        vocabulary = self.vocabulary
        non_catalogue_entries = np.flatnonzero(~self.is_in_catalogue[vocabulary.item_ids])
        task_entries = non_catalogue_entries[task_index::task_count]

        catalogue_item_ids = np.flatnonzero(self.is_in_catalogue)
        pair_count = len(vocabulary.segments) * len(catalogue_item_ids)
        task_pairs = np.arange(task_index, pair_count, task_count)
        pair_segment_ids, pair_item_indices = np.divmod(task_pairs, max(1, len(catalogue_item_ids)))

        segment_ids = np.concatenate([vocabulary.segment_ids[task_entries], pair_segment_ids], dtype=np.int32)
        item_ids = np.concatenate(
            [vocabulary.item_ids[task_entries], catalogue_item_ids[pair_item_indices]], dtype=np.int32
        )
        offsets = np.arange(len(item_ids) + 1)
        baskets = vocabulary.encode_item_codes(segment_ids, offsets, item_ids, self.display_columns[0])
        return baskets, item_ids


def _lookup_labels(items: pa.Array, labels: pa.Table | None) -> pa.Array:
    """Return the label of each item, or null where it has none."""
    if labels is None:
        return pa.nulls(len(items), pa.string())
    rows = find_indices(items, labels["item"].combine_chunks())
    return labels["label"].combine_chunks().take(pa.array(rows, mask=rows < 0))
