"""Recommend for many baskets: as rows of the recommendations table, or as one list for each basket."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from armspark.arrow import take_as_dictionary
from armspark.engine.base import Broadcast, SideOutput
from armspark.kernels.recommend.top_k import select_top_k
from armspark.kernels.tries.matching import EncodedBaskets
from armspark.model.baskets import Baskets
from armspark.model.scan_metrics import ScanMetrics
from armspark.model.vocabulary import Vocabulary
from armspark.recommend.counters import BasketCounters, Counters
from armspark.recommend.index import Recommendations, RuleIndex, iter_query_ranges, query_index
from armspark.recommend.seed_items import SeedItems


@dataclass(frozen=True)
class RecommendationCounters(Counters):
    """What was recommended.

    Attributes:
        answered_count: Baskets with at least one recommendation.
        filled_count: Recommendations that are best-sellers, and come from no rule.
    """

    answered_count: int = 0
    filled_count: int = 0


@dataclass(frozen=True)
class RecommendTaskMetrics:
    """The side output of each task of the recommend job.

    Attributes:
        baskets: The task's baskets. With ``per: item``, only ``basket_count`` is set, and it counts items.
        recommendations: The task's rows.
        scan_metrics: None with ``per: item``, which reads no input.
    """

    baskets: BasketCounters
    recommendations: RecommendationCounters
    scan_metrics: ScanMetrics | None


RecommendTaskOutput = Iterator[pa.RecordBatch | SideOutput[RecommendTaskMetrics]]


@dataclass(frozen=True)
class BatchRecommender:
    """The tasks of the recommend job. Each yields its rows, followed by one side output.

    Attributes:
        rule_indexes: The index of each shard.
        vocabulary: The run's vocabulary.
        k: Maximum length of a list.
        column_names: The columns of the recommendations table.
    """

    rule_indexes: Broadcast[RuleIndex]
    vocabulary: Vocabulary
    k: int
    column_names: list[str]

    def recommend_for_baskets(self, buckets: Iterator[Baskets]) -> RecommendTaskOutput:
        """Recommend for the baskets of the task's only element of ``buckets``."""
        (bucket,) = buckets
        baskets = self.vocabulary.encode_baskets(bucket)
        key_columns = [column.combine_chunks() for column in bucket.keys.columns]
        yield from self._generate_output(
            baskets, key_columns, BasketCounters.from_baskets(baskets), bucket.metrics
        )

    def recommend_for_items(
        self, seed_items: SeedItems, task_count: int, task_indices: Iterator[int]
    ) -> RecommendTaskOutput:
        """Recommend for the task's part of the seed items, each taken as a basket of one item.

        Args:
            seed_items: The items of all tasks.
            task_count: Number of tasks.
            task_indices: Its only element is this task's index.
        """
        (task_index,) = task_indices
        baskets, item_ids = seed_items.build_task_baskets(task_index, task_count)
        key_columns = [column.take(baskets.segment_ids) for column in self.vocabulary.segments.columns]
        key_columns += [column.take(item_ids) for column in seed_items.display_columns]
        yield from self._generate_output(
            baskets, key_columns, BasketCounters(basket_count=len(item_ids)), scan_metrics=None
        )

    def _generate_output(
        self,
        baskets: EncodedBaskets,
        key_columns: list[pa.Array],
        basket_counters: BasketCounters,
        scan_metrics: ScanMetrics | None,
    ) -> RecommendTaskOutput:
        counters = RecommendationCounters()
        for start, stop in iter_query_ranges(np.arange(len(baskets.offsets)), self.k):
            recommendations = query_index(
                self.rule_indexes,
                select_top_k,
                baskets.slice_baskets(start, stop),
                self.k,
                ["item", "score", "antecedent"],
            )
            counters += RecommendationCounters(
                answered_count=recommendations.count_answered_queries(),
                filled_count=recommendations.rows["score"].null_count,
            )
            yield self._build_batch(recommendations, [column[start:stop] for column in key_columns])
        yield SideOutput(RecommendTaskMetrics(basket_counters, counters, scan_metrics))

    def _build_batch(self, recommendations: Recommendations, key_columns: list[pa.Array]) -> pa.RecordBatch:
        """Return rows of the recommendations table. ``key_columns`` have one value for each list."""
        item_ids, scores, antecedent_item_ids = recommendations.rows.columns
        list_count = len(recommendations.offsets) - 1
        list_indices = pa.array(recommendations.repeat_per_row(np.arange(list_count, dtype=np.int32)))
        items = self.vocabulary.items
        labels = self.vocabulary.labels

        columns = [take_as_dictionary(column, list_indices) for column in key_columns]
        columns += [
            take_as_dictionary(items, item_ids),
            recommendations.compute_ranks(),
            scores,
            take_as_dictionary(items, antecedent_item_ids),
        ]
        if labels is not None:
            columns += [take_as_dictionary(labels, item_ids), take_as_dictionary(labels, antecedent_item_ids)]
        return pa.record_batch(columns, self.column_names)


def compute_predictions(
    indexes: Broadcast[RuleIndex], vocabulary: Vocabulary, item_lists: pa.ListArray
) -> pa.ListArray:
    """Return every item that the rules recommend for each basket, best first.

    Args:
        indexes: The index of each shard.
        vocabulary: The vocabulary of the indexes. It has no segment columns.
        item_lists: The baskets. A null list is an empty basket.
    """
    baskets = vocabulary.encode_item_lists(item_lists)
    k = max(1, len(vocabulary.items))
    chunks = [pa.array([], pa.list_(vocabulary.items.type))]
    for start, stop in iter_query_ranges(np.arange(len(baskets.offsets)), k):
        recommendations = query_index(indexes, select_top_k, baskets.slice_baskets(start, stop), k, ["item"])
        items = vocabulary.items.take(recommendations.rows["item"])
        chunks.append(pa.ListArray.from_arrays(recommendations.offsets.astype(np.int32), items))
    return pa.concat_arrays(chunks)
