"""The aggregates of each itemset, such as customers and value, and their layout in one flat array."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from armspark.config.aggregate_spec import AggregateSpec
from armspark.kernels.arrays import BoolArray, Int32Array, Int64Array, lengths_to_offsets
from armspark.kernels.itemsets.aggregation import AggregateBuffer
from armspark.kernels.tries.level_order import LevelTrie


@dataclass(frozen=True)
class ItemsetAggregates:
    """Sums over the baskets that contain each itemset.

    The *nodes* are those of the itemset trie, followed by one for the empty itemset of each segment. Each
    node has a run of *cells*, in the order that ``AggregateBuffer`` describes.

    Attributes:
        spec: Which aggregates are computed.
        periods: For each segment, the first day of each period that has baskets, in ascending order.
        cell_offsets: The cells of node ``n`` are ``cells[cell_offsets[n]:cell_offsets[n + 1]]``.
        cells: The sums of all nodes.
    """

    spec: AggregateSpec
    periods: pa.ListArray
    cell_offsets: Int64Array
    cells: Int64Array

    @staticmethod
    def create_layout(
        spec: AggregateSpec, periods: pa.ListArray, trie: LevelTrie, segment_ids: Int32Array
    ) -> ItemsetAggregates:
        """Compute the cell offsets for a trie. ``cells`` is left empty.

        Args:
            spec: Which aggregates are computed.
            periods: For each segment, the first day of each period that has baskets.
            trie: The itemsets.
            segment_ids: The segment of each node of ``trie``.
        """
        period_counts = np.diff(periods.offsets.to_numpy()).astype(np.int64)
        # Every node of a segment has these cells. The empty itemset has no others.
        base_cell_counts = int(spec.customer) + 2 * spec.bands + period_counts
        cell_counts = base_cell_counts[segment_ids]
        if spec.value:
            cell_counts += trie.size  # one cell for each item of the itemset
        cell_counts = np.concatenate([cell_counts, base_cell_counts])
        return ItemsetAggregates(
            spec=spec,
            periods=periods,
            cell_offsets=lengths_to_offsets(cell_counts),
            cells=np.empty(0, np.int64),
        )

    @property
    def kernel_buffer(self) -> AggregateBuffer:
        """The same arrays, without a copy, in the form that the kernels take."""
        return AggregateBuffer(
            offsets=self.cell_offsets,
            cells=self.cells,
            customer_cell_count=int(self.spec.customer),
            band_count=self.spec.bands,
            cells_per_entry=int(self.spec.value),
        )

    @property
    def cells_by_node(self) -> pa.LargeListArray:
        """One list of cells for each node."""
        return pa.LargeListArray.from_arrays(self.cell_offsets, self.cells)

    def filter_nodes(self, is_kept: BoolArray) -> ItemsetAggregates:
        """Keep the trie nodes for which ``is_kept`` is True, and the empty itemset of every segment."""
        cell_counts = np.diff(self.cell_offsets)
        segment_count = len(self.periods)
        is_kept = np.append(is_kept, np.ones(segment_count, np.bool_))
        return replace(
            self,
            cell_offsets=lengths_to_offsets(cell_counts[is_kept]),
            cells=self.cells[is_kept.repeat(cell_counts)],
        )

    def get_empty_itemset_node(self, segment_ids: Any) -> Any:
        """Return the node of the empty itemset for ``segment_ids``, which is one id or an array of them."""
        node_count = len(self.cell_offsets) - 1
        trie_node_count = node_count - len(self.periods)
        return segment_ids + trie_node_count

    def get_customer_counts(self, nodes: Any) -> Int64Array:
        """Return the distinct customers of ``nodes``, a NumPy index. ``spec.customer`` must be True."""
        return self.cells[self.cell_offsets[:-1][nodes]]  # the count is a node's first cell

    def get_period_counts(self, nodes: Int32Array, segment_ids: Int32Array) -> Int64Array:
        """Return the basket count of each node in each period of its segment.

        Args:
            nodes: The nodes.
            segment_ids: The segment of each of ``nodes``.

        Returns:
            The counts of all nodes, concatenated. Those of one node are in the order of ``periods``.
        """
        period_counts = np.diff(self.periods.offsets.to_numpy())[segment_ids]
        output_offsets = lengths_to_offsets(period_counts)
        # The periods are a node's last cells, so the end of its cells maps to the end of its output.
        shifts = self.cell_offsets[nodes + 1] - output_offsets[1:]
        return self.cells[np.arange(output_offsets[-1]) + shifts.repeat(period_counts)]
