"""Sums over the baskets that contain each itemset: customers, values, and counts by size and by period.

Each basket is matched against the trie of frequent itemsets, and added to the cells of every matched node, so
the time grows with the sum of the itemsets' counts. The baskets of a customer are processed consecutively,
so distinct customers are counted by storing only the last customer of each node. Two further kernels derive
a rule's values and its expected count from the cells.
"""

from typing import NamedTuple

import numpy as np

from armspark.kernels.arrays import Float64Array, Int32Array, Int64Array, to_int64
from armspark.kernels.jit import compile_helper, compile_kernel, prefetch
from armspark.kernels.rules.generation import RuleNodes
from armspark.kernels.tries.level_order import EMPTY_NODE, LevelTrie
from armspark.kernels.tries.matching import EncodedBaskets, MatchBuffers, clear_basket_flags, match_basket

VALUE_SCALE = 10_000  # fixed-point units in one unit of currency

# Basket sizes are grouped into bands, and these are the smallest size of each band.
BAND_STARTS = np.array([0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128])
# Larger sizes are stored as this one. Minus the size of any itemset, it is still in the last band.
BASKET_SIZE_CAP = 255
BAND_OF_SIZE = (np.searchsorted(BAND_STARTS, np.arange(BASKET_SIZE_CAP + 1), "right") - 1).astype(np.int32)

_PREFETCH_DISTANCE = 8  # in baskets


class AggregateBuffer(NamedTuple):
    """The sums of each node of a trie, followed by those of the empty itemset of each segment.

    A node has these cells, in this order:

    1. The number of distinct customers, if they are counted.
    2. The number of baskets in each size band.
    3. The same, by the size of the basket without the itemset.
    4. The value of each entry of the itemset, from the last entry to the root, if values are summed.
    5. The number of baskets in each period of the node's segment.

    Example:
        Customers, 4 bands and values are summed, and there are no periods. One basket of 3 items contains the
        itemset {2, 0}, with the value 50 for entry 2 and 70 for entry 0. The node's cells are:

        customers  by size     by remaining size  values
        1          0  0  0  1  0  1  0  0         70  50

    Attributes:
        offsets: Node ``n`` has ``cells[offsets[n]:offsets[n + 1]]``.
        cells: The sums. Values are in units of ``1 / VALUE_SCALE``.
        customer_cell_count: 1 if customers are counted, and otherwise 0.
        band_count: The number of size bands, or 0 if sizes are not counted.
        cells_per_entry: 1 if values are summed, and otherwise 0.
    """

    offsets: Int64Array
    cells: Int64Array
    customer_cell_count: int
    band_count: int
    cells_per_entry: int


class BasketAttributes(NamedTuple):
    """Arrays that are parallel to some ``EncodedBaskets``. An array that is not summed may be empty.

    Attributes:
        line_values: The value of each line, in units of ``1 / VALUE_SCALE``.
        sizes: The number of items in each basket, at most ``BASKET_SIZE_CAP``.
        period_indices: The index of each basket's period among those of its segment, or -1 if it has none.
        customer_ids: A number that identifies the customer of each basket.
    """

    line_values: Int64Array
    sizes: Int32Array
    period_indices: Int32Array
    customer_ids: Int32Array


@compile_kernel
def aggregate_baskets(
    trie: LevelTrie,
    baskets: EncodedBaskets,
    attributes: BasketAttributes,
    basket_order: Int32Array,
    band_of_size: Int32Array,
    matches: MatchBuffers,
    value_of_entry: Int64Array,
    last_customer_of_node: Int32Array,
    aggregates: AggregateBuffer,
) -> None:
    """Add each basket to the cells of every itemset that it contains, including the empty one.

    Args:
        trie: The itemsets.
        baskets: The baskets, encoded for ``trie``.
        attributes: Their values, sizes, periods and customers.
        basket_order: Indices of the baskets to add, with those of each customer adjacent.
        band_of_size: ``BAND_OF_SIZE``.
        matches: Scratch, from ``allocate_match_buffers``.
        value_of_entry: Scratch: one element for each entry.
        last_customer_of_node: Updated: for each node of ``aggregates``, the last customer that was counted,
            or -1. It may be empty if customers are not counted.
        aggregates: Updated: its ``cells``.
    """
    cells = aggregates.cells
    node_count = len(trie.parent)
    for order_index in range(len(basket_order)):
        if order_index + 2 * _PREFETCH_DISTANCE < len(basket_order):
            far_basket = to_int64(basket_order[order_index + 2 * _PREFETCH_DISTANCE])
            near_basket = to_int64(basket_order[order_index + _PREFETCH_DISTANCE])
            _prefetch_baskets(baskets, attributes, far_basket, near_basket)

        basket = to_int64(basket_order[order_index])
        if aggregates.cells_per_entry:
            for line in range(baskets.offsets[basket], baskets.offsets[basket + 1]):
                if baskets.entries[line] >= 0:
                    value_of_entry[baskets.entries[line]] = attributes.line_values[line]
        customer = attributes.customer_ids[basket] if aggregates.customer_cell_count else 0
        basket_size = attributes.sizes[basket] if aggregates.band_count else 0
        period = attributes.period_indices[basket] if len(attributes.period_indices) else -1

        match_count = match_basket(trie, baskets, basket, matches)
        for match_index in range(match_count):
            node = np.uint32(matches.nodes[match_index])
            itemset_size = to_int64(trie.size[node]) if node < node_count else 0
            cell = aggregates.offsets[node]
            if aggregates.customer_cell_count:
                cells[np.uint64(cell)] += last_customer_of_node[node] != customer
                last_customer_of_node[node] = customer
                cell += 1
            if aggregates.band_count:
                cells[np.uint64(cell + band_of_size[basket_size])] += 1
                remaining_size = max(basket_size - itemset_size, 0)
                cells[np.uint64(cell + aggregates.band_count + band_of_size[remaining_size])] += 1
                cell += 2 * aggregates.band_count
            for _ in range(itemset_size * aggregates.cells_per_entry):
                cells[np.uint64(cell)] += value_of_entry[np.uint32(trie.entry[node])]
                node = np.uint32(max(trie.parent[node], 0))  # a root's parent is -1, and is not used
                cell += 1
            if period >= 0:
                cells[np.uint64(cell + period)] += 1
        clear_basket_flags(baskets, basket, matches)


@compile_helper
def _prefetch_baskets(
    baskets: EncodedBaskets, attributes: BasketAttributes, far_basket: int, near_basket: int
) -> None:
    """Prefetch later baskets. Those of a customer are scattered, so each would cause several cache misses.

    Args:
        baskets: The baskets.
        attributes: Their attributes.
        far_basket: The basket whose offset, segment, size, period and customer are prefetched.
        near_basket: The basket whose lines are prefetched. An earlier call has prefetched its offset.
    """
    prefetch(baskets.offsets, far_basket)
    prefetch(baskets.segment_ids, far_basket)
    if len(attributes.sizes):
        prefetch(attributes.sizes, far_basket)
    if len(attributes.period_indices):
        prefetch(attributes.period_indices, far_basket)
    if len(attributes.customer_ids):
        prefetch(attributes.customer_ids, far_basket)
    first_line = baskets.offsets[near_basket]
    if first_line < len(baskets.entries):
        prefetch(baskets.entries, first_line)
        if len(attributes.line_values):
            prefetch(attributes.line_values, first_line)


@compile_kernel
def sum_subset_values(
    trie: LevelTrie,
    aggregates: AggregateBuffer,
    itemset_nodes: Int32Array,
    subset_nodes: Int32Array,
    values: Int64Array,
) -> None:
    """Sum the values of some entries of each itemset, over the baskets that contain the entire itemset.

    Args:
        trie: The itemsets.
        aggregates: Their sums, which must include values.
        itemset_nodes: The node of each itemset.
        subset_nodes: For each itemset, the node of the subset whose entries are summed.
        values: Output: one sum for each itemset, in units of ``1 / VALUE_SCALE``.
    """
    for row in range(len(values)):
        node = itemset_nodes[row]
        subset = subset_nodes[row]
        total = 0
        cell = aggregates.offsets[node] + aggregates.customer_cell_count + 2 * aggregates.band_count
        # Follow both paths towards the root, which is the order of the value cells.
        while subset != EMPTY_NODE:
            if trie.entry[node] == trie.entry[subset]:
                total += aggregates.cells[cell]
                subset = trie.parent[subset]
            node = trie.parent[node]
            cell += 1
        values[row] = total


@compile_kernel
def compute_expected_counts(
    aggregates: AggregateBuffer, rules: RuleNodes, empty_nodes: Int32Array, expected_counts: Float64Array
) -> None:
    """Compute the count that each rule would have by chance, given the sizes of its antecedent's baskets.

    In each size band, the consequent's rate is measured in the baskets without the antecedent. It is applied
    to the antecedent's baskets whose size without the antecedent is in that band.

    Args:
        aggregates: The sums of the itemsets, which must include size bands.
        rules: The rules.
        empty_nodes: For each rule, the node of the empty itemset of its segment.
        expected_counts: Output: one expected number of baskets for each rule.
    """
    cells = aggregates.cells
    first_band = aggregates.customer_cell_count
    for row in range(len(expected_counts)):
        segment_start = aggregates.offsets[empty_nodes[row]]
        itemset_start = aggregates.offsets[rules.itemset[row]]
        antecedent_start = aggregates.offsets[rules.antecedent[row]]
        consequent_start = aggregates.offsets[rules.consequent[row]]
        total = 0.0
        for band in range(first_band, first_band + aggregates.band_count):
            count_without_antecedent = cells[segment_start + band] - cells[antecedent_start + band]
            if count_without_antecedent:
                consequent_only_count = cells[consequent_start + band] - cells[itemset_start + band]
                consequent_rate = consequent_only_count / count_without_antecedent
                total += cells[antecedent_start + aggregates.band_count + band] * consequent_rate
        expected_counts[row] = total
