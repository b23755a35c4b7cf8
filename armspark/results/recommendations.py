"""Filter and rank the rows of a recommendations table."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from armspark.arrow import concat_batches, decode_batch
from armspark.kernels.arrays import Float64Array
from armspark.results.ranking import compute_costs
from armspark.results.selection import ColumnRoles, TableSelection
from armspark.rules.streaming_top_k import TopKCollector

_SCORE_COLUMN = "score"


class RecommendationSelection(TableSelection):
    """A recommendations table with row filters.

    With ``recommend.per: item``, ``--item`` selects the list of that item. ``--segment`` also accepts the key
    columns of a basket.
    """

    @property
    def measures(self) -> list[str]:
        return [_SCORE_COLUMN]

    @property
    def ranking_measure(self) -> str:
        """The measure whose values the ``score`` column holds."""
        return str(self.run.manifest["settings"]["recommend"]["by"])

    def select_top_rows(self, limit: int, by: str, *, one_per_itemset: bool = False) -> pa.Table:
        """Return the selected rows with the best scores. Rows with equal scores stay in stored order.

        Args:
            limit: Maximum number of rows.
            by: ``score``, or an empty string for the first rows in stored order, which keeps lists together.
            one_per_itemset: Ignored, because a recommendation has no itemset.

        Raises:
            ConfigError: If ``by`` is any other name.
        """
        if by:
            self.validate_measure(by)
        collector = _TopRecommendationCollector(self.schema, limit, self.ranking_measure if by else None)
        for batch in self.iter_batches():
            collector.add_batch(batch)
            if not by and collector.retained_row_count == limit:
                break
        best_rows = collector.get_best_rows()
        if best_rows is None:
            return self.schema.empty_table()
        return pa.Table.from_batches([best_rows])

    def _assign_column_roles(self, names: Sequence[str]) -> ColumnRoles:
        """Return the key columns, the item columns, and the columns that each item option searches."""
        searched_columns: dict[str, tuple[str, ...]] = {
            "item": ("item", "antecedent"),
            "antecedent": ("antecedent",),
            "consequent": ("item",),
        }
        item_columns: tuple[str, ...] = ("item",)
        if self.run.manifest["settings"]["recommend"]["per"] == "item":
            item_columns = ("given", "item")
            searched_columns["item"] = ("given",)
        key_columns = list(names[: names.index(item_columns[0])])
        return ColumnRoles(key_columns, item_columns, searched_columns)


class _TopRecommendationCollector(TopKCollector[pa.RecordBatch]):
    """Collects the rows with the best scores. Ties are broken by the order of arrival."""

    def __init__(self, schema: pa.Schema, limit: int, measure_name: str | None) -> None:
        """``measure_name`` gives the direction of the scores. With None, all rows tie."""
        super().__init__()
        self._schema = schema
        self._limit = limit
        self._measure_name = measure_name

    def add_batch(self, batch: pa.RecordBatch) -> None:
        costs = self._compute_costs(batch)
        row_indices = np.flatnonzero(self.mark_candidates(costs))
        # Only the batch's best rows are decoded.
        row_indices = row_indices[np.argsort(costs[row_indices], kind="stable")[: self._limit]]
        if len(row_indices) > 0:
            self.add_candidates(decode_batch(batch.take(row_indices)).cast(self._schema))

    def concatenate_batches(self, batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
        return concat_batches(batches)

    def select_best_rows(self, candidates: pa.RecordBatch) -> pa.RecordBatch:
        costs = self._compute_costs(candidates)
        row_indices = np.argsort(costs, kind="stable")[: self._limit]
        if len(row_indices) == self._limit:
            self.max_costs[0] = costs[row_indices[-1]]
        return candidates.take(row_indices)

    def _compute_costs(self, batch: pa.RecordBatch) -> Float64Array:
        if self._measure_name is None:
            return np.zeros(len(batch))
        return np.fmin(compute_costs(batch[_SCORE_COLUMN], self._measure_name), np.inf)  # NaN ranks last
