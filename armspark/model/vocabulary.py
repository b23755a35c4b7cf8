"""A run's segments, frequent items and frequent itemsets, and the integer ids that kernels use for them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armspark.arrow import take_as_dictionary
from armspark.config.aggregate_spec import AggregateSpec
from armspark.kernels.arrays import BoolArray, Int32Array, Int64Array, lengths_to_offsets
from armspark.kernels.tries.level_order import (
    EMPTY_NODE,
    MAX_ITEMSET_SIZE,
    LevelTrie,
    link_trie_nodes,
    write_node_items,
)
from armspark.kernels.tries.matching import EncodedBaskets
from armspark.model.aggregates import ItemsetAggregates
from armspark.model.baskets import Baskets
from armspark.model.encoding import NOT_FOUND, encode_column, find_indices

# Lists of items as (offsets, item_ids). List i is item_ids[offsets[i]:offsets[i + 1]].
ItemIdLists = tuple[Int32Array, Int32Array]

_ALL_NODES = slice(None)


@dataclass(frozen=True)
class Segments:
    """The groups of baskets that are mined separately. A *segment id* is an index into these arrays.

    A run without ``input.segment_by`` has one segment and no columns.

    Attributes:
        schema: The names and types of the segment columns.
        columns: One array per segment column, with one value per segment.
        basket_counts: Per segment, its number of baskets.
        min_counts: Per segment, the number of baskets that must contain an itemset for it to be frequent.
    """

    schema: pa.Schema
    columns: list[pa.Array]
    basket_counts: Int64Array
    min_counts: Int64Array

    def __len__(self) -> int:
        return len(self.basket_counts)

    def take(self, segment_ids: Int64Array) -> Segments:
        """Return the segments with ``segment_ids``, in that order."""
        return Segments(
            schema=self.schema,
            columns=[column.take(segment_ids) for column in self.columns],
            basket_counts=self.basket_counts[segment_ids],
            min_counts=self.min_counts[segment_ids],
        )

    def find_segment_ids(self, columns: Sequence[pa.Array], row_count: int) -> Int32Array:
        """Return the segment id of each row, or -1 if no segment has its values. Null equals null.

        Args:
            columns: The rows' values in the segment columns. Any further columns are ignored.
            row_count: The length of each column.
        """
        # The columns are matched one at a time. A prefix id is the id of the first segment that has the same
        # values in the columns matched so far. It is combined with the next column's index in one integer.
        radix = np.int64(len(self) + 1)  # includes NOT_FOUND
        row_prefix_ids = np.zeros(row_count, np.int32)
        segment_prefix_ids = np.zeros(len(self), np.int32)
        for row_values, segment_values in zip(columns, self.columns, strict=False):
            segment_keys = pa.array(segment_prefix_ids * radix + find_indices(segment_values, segment_values))
            row_prefix_ids = find_indices(
                pa.array(row_prefix_ids * radix + find_indices(row_values, segment_values)), segment_keys
            )
            segment_prefix_ids = find_indices(segment_keys, segment_keys)
        return row_prefix_ids

    def get_column_values(self, segment_id: int) -> dict[str, Any]:
        """Return the values of ``segment_id`` by column name. For JSON, NaN and infinity become strings."""
        values_by_name = {}
        for name, column in zip(self.schema.names, self.columns, strict=True):
            value = column[segment_id].as_py()
            if isinstance(value, float) and not math.isfinite(value):
                value = str(value)
            values_by_name[name] = value
        return values_by_name

    def format_name(self, segment_id: int) -> str:
        """Format the values of ``segment_id`` for a message, as in ``region=north, year=2026``."""
        return ", ".join(f"{name}={value}" for name, value in self.get_column_values(segment_id).items())


@dataclass(frozen=True)
class Vocabulary:
    """The frequent items of every segment. Its length is the number of entries.

    An *entry* is one item in one segment. Entries are numbered by segment, then by descending support count,
    then by item. An entry's *rank* is its position within its segment, starting at 1. An *item id* is an
    index into ``items``.

    Attributes:
        segments: The segments, in ascending order of their values.
        items: The distinct items of all segments, in ascending order.
        labels: Per item, its label or null. None if the run has no labels.
        item_ids: Per entry, its item id.
        segment_ids: Per entry, its segment id.
        support_counts: Per entry, the number of the segment's baskets that contain the item.

    Example:
        In one segment of 10 baskets, tea is in 7 and milk is in 4. So tea is entry 0, and milk is entry 1.

        >>> segments = Segments(pa.schema([]), [], basket_counts=np.array([10]), min_counts=np.array([2]))
        >>> vocabulary = Vocabulary.from_entries(
        ...     segments,
        ...     items=pa.array(["milk", "tea"]),
        ...     segment_ids=np.array([0, 0]),
        ...     item_ids=np.array([0, 1]),
        ...     support_counts=np.array([4, 7]),
        ... )
        >>> vocabulary.items.take(vocabulary.item_ids).to_pylist()
        ['tea', 'milk']
        >>> vocabulary.encode_item_lists(pa.array([["milk", "gin", "tea"]])).entries.tolist()
        [1, -1, 0]
    """

    segments: Segments
    items: pa.Array
    labels: pa.Array | None
    item_ids: Int32Array
    segment_ids: Int32Array
    support_counts: Int64Array

    @staticmethod
    def from_entries(
        segments: Segments,
        items: pa.Array,
        segment_ids: Int32Array,
        item_ids: Int32Array,
        support_counts: Int64Array,
    ) -> Vocabulary:
        """Sort and renumber segments, items and entries that are in any order. The result has no labels.

        Args:
            segments: The segments.
            items: The distinct items.
            segment_ids: Per entry, an index into ``segments``.
            item_ids: Per entry, an index into ``items``.
            support_counts: Per entry, the number of baskets that contain the item.
        """
        segment_order = _compute_sort_order(segments.columns, len(segments))
        item_order = _compute_sort_order([items], len(items))
        # The argsort of a permutation is its inverse, which maps each old id to the new one.
        segment_ids = np.argsort(segment_order).astype(np.int32)[segment_ids]
        item_ids = np.argsort(item_order).astype(np.int32)[item_ids]
        entry_order = np.lexsort((item_ids, -support_counts, segment_ids))  # the last key is the primary one
        return Vocabulary(
            segments=segments.take(segment_order),
            items=items.take(item_order),
            labels=None,
            item_ids=item_ids[entry_order],
            segment_ids=segment_ids[entry_order],
            support_counts=support_counts[entry_order],
        )

    def __len__(self) -> int:
        return len(self.support_counts)

    @cached_property
    def segment_offsets(self) -> Int64Array:
        """The first entry of each segment, followed by the number of entries."""
        return lengths_to_offsets(np.bincount(self.segment_ids, minlength=len(self.segments)))

    @property
    def display_columns(self) -> list[pa.Array]:
        """``items``, followed by ``labels`` if there are any."""
        return [self.items] if self.labels is None else [self.items, self.labels]

    def attach_labels(self, label_tables: Sequence[pa.Table]) -> Vocabulary:
        """Return a copy in which each item has its label from the first table that has one for it.

        Args:
            label_tables: Tables with the columns ``item`` and ``label``. Without any, ``labels`` is None.
        """
        if not label_tables:
            return replace(self, labels=None)
        label_columns = []
        for table in label_tables:
            row_indices = pc.index_in(self.items, table["item"].combine_chunks())
            label_columns.append(table["label"].take(row_indices))
        return replace(self, labels=pc.coalesce(*label_columns).combine_chunks())

    def filter_by_min_count(self, min_counts: Int64Array) -> Vocabulary:
        """Raise each segment's threshold to its value in ``min_counts``, and drop the entries below it."""
        vocabulary = self.filter_entries(self.support_counts >= min_counts[self.segment_ids])
        return replace(vocabulary, segments=replace(self.segments, min_counts=min_counts))

    def filter_entries(self, is_kept: BoolArray) -> Vocabulary:
        """Keep the entries for which ``is_kept`` is True. Items without any entry are dropped."""
        kept_item_ids, new_item_ids = np.unique(self.item_ids[is_kept], return_inverse=True)
        return Vocabulary(
            segments=self.segments,
            items=self.items.take(kept_item_ids),
            labels=None if self.labels is None else self.labels.take(kept_item_ids),
            item_ids=new_item_ids.astype(np.int32),
            segment_ids=self.segment_ids[is_kept],
            support_counts=self.support_counts[is_kept],
        )

    def get_entry_slice(self, segment_id: int) -> slice:
        """Return the range of the entries that belong to ``segment_id``."""
        start, stop = self.segment_offsets[segment_id : segment_id + 2].tolist()
        return slice(start, stop)

    def sum_by_segment(self, entry_values: Int64Array) -> Int64Array:
        """Sum ``entry_values``, which has one value per entry, within each segment."""
        prefix_sums = lengths_to_offsets(entry_values)
        return np.diff(prefix_sums[self.segment_offsets])

    def mark_level_entries(self, level: str, level_names: Sequence[str]) -> BoolArray:
        """Return a mask of the entries that belong to one level of the item hierarchy.

        Args:
            level: One of ``level_names``, in any case.
            level_names: The name of the item level, followed by those of ``catalogue.levels``. A group of
                such a level is an item of the form ``<level>=<value>``.
        """
        item_masks_by_level = {
            name.lower(): np.asarray(pc.starts_with(self.items, f"{name}=")) for name in level_names[1:]
        }
        if level.lower() in item_masks_by_level:
            return item_masks_by_level[level.lower()][self.item_ids]
        is_group = np.logical_or.reduce(list(item_masks_by_level.values()))
        return ~is_group[self.item_ids]

    def build_output_columns(
        self, segment_ids: Int32Array, item_id_lists: list[pa.ListArray], numeric_columns: list[pa.Array]
    ) -> list[pa.Array]:
        """Decode ids into the columns of an output table.

        Args:
            segment_ids: The segment id of each row.
            item_id_lists: Columns of lists of item ids, such as antecedents and consequents.
            numeric_columns: The counts and measures of each row.

        Returns:
            The segment columns, the items of each of ``item_id_lists``, ``numeric_columns`` and, if there are
            labels, the labels of each of ``item_id_lists``.
        """
        columns = [column.take(segment_ids) for column in self.segments.columns]
        columns.extend(take_as_dictionary(self.items, id_lists) for id_lists in item_id_lists)
        columns.extend(numeric_columns)
        if self.labels is not None:
            columns.extend(take_as_dictionary(self.labels, id_lists) for id_lists in item_id_lists)
        return columns

    def encode_baskets(self, baskets: Baskets) -> EncodedBaskets:
        """Convert the items of ``baskets`` to entries. An item or a segment that is not known becomes -1."""
        basket_counts = np.diff(baskets.segment_offsets)
        distinct_segment_ids = self.segments.find_segment_ids(baskets.segment_columns, len(basket_counts))
        segment_ids = np.repeat(distinct_segment_ids, basket_counts)
        return self.encode_item_codes(segment_ids, baskets.offsets, baskets.item_codes, baskets.items)

    def encode_item_lists(
        self, item_lists: pa.ListArray, segment_columns: Sequence[pa.Array] = ()
    ) -> EncodedBaskets:
        """Convert lists of items to entries. An item or a segment that is not known becomes -1.

        Args:
            item_lists: The items of each basket. A null list is treated as empty.
            segment_columns: The baskets' values in the segment columns. Any further columns are ignored.
        """
        offsets = lengths_to_offsets(item_lists.value_lengths().fill_null(0).to_numpy())
        segment_ids = self.segments.find_segment_ids(segment_columns, len(item_lists))
        item_codes, items = encode_column(item_lists.flatten())
        return self.encode_item_codes(segment_ids, offsets, item_codes, items)

    def encode_item_codes(
        self, segment_ids: Int32Array, offsets: Int64Array, item_codes: Any, items: pa.Array
    ) -> EncodedBaskets:
        """Convert dictionary-encoded baskets to entries. An item without an entry in its segment becomes -1.

        Args:
            segment_ids: Per basket, its segment id or -1.
            offsets: The index of each basket's first line, followed by the number of lines.
            item_codes: Per line, an index into ``items``, or -1 for null.
            items: The items that ``item_codes`` refer to. They need not be in the vocabulary.
        """
        # A segment id and an item id are combined in one key. The radix has a spare value, so that a key
        # with an id of -1 never equals the key of an entry.
        radix = np.int64(len(self.items) + 1)
        entry_keys = pa.array(self.segment_ids * radix + self.item_ids)
        item_ids_by_code = np.append(find_indices(items, self.items), NOT_FOUND)  # code -1 selects the last
        if not self.segments.columns:
            # With a single segment the key is the item id, so one lookup per distinct item suffices.
            entries_by_code = find_indices(pa.array(item_ids_by_code), entry_keys)
            return EncodedBaskets(offsets, entries_by_code.take(item_codes), segment_ids)
        line_keys = np.repeat(segment_ids * radix, np.diff(offsets)) + item_ids_by_code.take(item_codes)
        return EncodedBaskets(offsets, find_indices(pa.array(line_keys), entry_keys), segment_ids)


@dataclass(frozen=True)
class Itemsets:
    """All frequent itemsets of all segments. Its length is the number of itemsets.

    Attributes:
        vocabulary: The entries that the trie refers to.
        trie: One node per itemset. The entries decrease along each path from the root.
        aggregates: The sums for each node, if the run computes any.
        level_names: With ``catalogue.levels``, the name of the item level followed by those levels.
    """

    vocabulary: Vocabulary
    trie: LevelTrie
    aggregates: ItemsetAggregates | None = None
    level_names: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.trie.entry)

    @property
    def segments(self) -> Segments:
        return self.vocabulary.segments

    @property
    def aggregate_spec(self) -> AggregateSpec:
        """Which aggregates the itemsets have. The spec is falsy if they have none."""
        return AggregateSpec() if self.aggregates is None else self.aggregates.spec

    def filter_by_min_count(self, min_counts: Int64Array) -> Itemsets:
        """Raise each segment's threshold to its value in ``min_counts``, and drop the itemsets below it."""
        itemsets = self.filter_nodes(self.trie.freq >= min_counts[self.get_segment_ids(_ALL_NODES)])
        return replace(itemsets, vocabulary=itemsets.vocabulary.filter_by_min_count(min_counts))

    def filter_nodes(self, is_kept: BoolArray) -> Itemsets:
        """Keep the nodes for which ``is_kept`` is True. Every subset of a kept itemset must be kept too."""
        # Node e is the itemset of entry e alone, so this mapping renumbers both nodes and entries. A parent
        # of EMPTY_NODE, which is -1, selects the appended element and so stays the same.
        new_node_ids = np.append(np.cumsum(is_kept, dtype=np.int32) - 1, np.int32(EMPTY_NODE))
        vocabulary = self.vocabulary.filter_entries(is_kept[: len(self.vocabulary)])
        trie = link_trie_nodes(
            new_node_ids[self.trie.parent[is_kept]],
            new_node_ids[self.trie.entry[is_kept]],
            self.trie.size[is_kept],
            self.trie.freq[is_kept],
        )
        aggregates = None if self.aggregates is None else self.aggregates.filter_nodes(is_kept)
        return replace(self, vocabulary=vocabulary, trie=trie, aggregates=aggregates)

    def get_node_ranges_by_size(self) -> dict[int, range]:
        """Return the range of nodes for each itemset size, from 1 to the largest."""
        max_size = int(self.trie.size[-1]) if len(self) else 0  # the nodes are sorted by size
        sizes = np.arange(1, max_size + 2, dtype=np.uint8)
        first_nodes = np.searchsorted(self.trie.size, sizes).tolist()
        return {size: range(first_nodes[size - 1], first_nodes[size]) for size in range(1, max_size + 1)}

    def get_segment_ids(self, nodes: Any) -> Int32Array:
        """Return the segment id of each of ``nodes``, which is any NumPy index."""
        return self.vocabulary.segment_ids[self.trie.entry[nodes]]

    def get_item_ids(self, nodes: Int32Array, excluded_items: ItemIdLists | None = None) -> ItemIdLists:
        """Return one list of item ids per node, in ascending order.

        Args:
            nodes: The nodes.
            excluded_items: For each node, an ascending subset of its item ids to leave out.
        """
        if excluded_items is None:
            excluded_items = (np.zeros(len(nodes) + 1, np.int32), np.empty(0, np.int32))
        excluded_offsets, excluded_item_ids = excluded_items
        offsets = lengths_to_offsets(self.trie.size.take(nodes)).astype(np.int32) - excluded_offsets
        item_ids = np.empty(offsets[-1], np.int32)
        itemset_buffer = np.empty(MAX_ITEMSET_SIZE, np.int32)
        write_node_items(
            self.trie,
            self.vocabulary.item_ids,
            nodes,
            excluded_offsets[1:],
            excluded_item_ids,
            itemset_buffer,
            item_ids,
        )
        return offsets, item_ids

    def count_per_segment(self, nodes: Any = _ALL_NODES, weights: Any = None) -> Int64Array:
        """Count nodes by segment.

        Args:
            nodes: The nodes to count, as any NumPy index. The default is all nodes.
            weights: One weight for each of ``nodes``, to be summed instead of counting 1.
        """
        counts = np.bincount(self.get_segment_ids(nodes), weights=weights, minlength=len(self.segments))
        return counts.astype(np.int64)


def _compute_sort_order(columns: Sequence[pa.Array], row_count: int) -> Int64Array:
    """Return the row indices that sort ``columns`` in ascending order, with the first as the primary key."""
    if not columns:
        return np.arange(row_count)
    table = pa.table({str(index): column for index, column in enumerate(columns)})
    sort_keys = [(name, "ascending") for name in table.column_names]
    return pc.sort_indices(table, sort_keys).to_numpy().astype(np.int64)
