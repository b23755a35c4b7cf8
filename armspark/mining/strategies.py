"""The two search strategies: find all frequent itemsets, or only the closed or maximal ones."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from armspark.baskets.item_statistics import DatasetStatistics
from armspark.config.aggregate_spec import AggregateSpec
from armspark.config.sections import ItemsetsConfig
from armspark.engine.base import Engine
from armspark.errors import LimitError
from armspark.mining.aggregation import aggregate_itemsets
from armspark.mining.condensed import filter_condensed, run_condensed_search
from armspark.mining.frequent import mine_frequent_itemsets
from armspark.mining.limit import MAX_ITEMSET_COUNT, ItemsetLimit, compute_itemset_limit
from armspark.mining.planner import compute_chunk_counts
from armspark.mining.top_k import find_top_k_thresholds, get_kth_highest_counts
from armspark.model.condensed_itemsets import CondensedItemsets
from armspark.model.vocabulary import Itemsets, Vocabulary

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SearchRequest:
    """The inputs that both strategies take.

    Attributes:
        dataset_statistics: Supplies the persisted baskets.
        vocabulary: The items that reach ``min_support`` and ``min_count``. ``top_k`` is not yet applied.
        itemsets_config: The ``itemsets`` section.
        limit: The maximum number of itemsets.
        forced_chunk_count: The value of ``son.chunks``, or None to let the planner choose.
    """

    dataset_statistics: DatasetStatistics
    vocabulary: Vocabulary
    itemsets_config: ItemsetsConfig
    limit: ItemsetLimit
    forced_chunk_count: int | None


@dataclass(frozen=True)
class SearchResult:
    """The itemsets, with the statistics of their search.

    Attributes:
        itemsets: Their vocabulary has the final min_count of each segment.
        max_chunk_count: The highest number of chunks of any segment, at least 1.
        candidate_count: The number of itemsets that were counted.
    """

    itemsets: Itemsets | CondensedItemsets
    max_chunk_count: int
    candidate_count: int


def search_all_itemsets(
    engine: Engine,
    request: SearchRequest,
    aggregate_spec: AggregateSpec,
    trend_limit: ItemsetLimit,
    level_names: tuple[str, ...],
) -> SearchResult:
    """Find all frequent itemsets and their aggregates, and apply ``top_k`` and ``min_customers``.

    Args:
        engine: Runs the tasks.
        request: The baskets, the vocabulary and the settings.
        aggregate_spec: The aggregates to compute, if any.
        trend_limit: The maximum number of rows of the trend.
        level_names: The catalogue's level names, which are stored in the itemsets.

    Raises:
        LimitError: If the itemsets exceed ``request.limit``, or the trend exceeds ``trend_limit``.
    """
    config = request.itemsets_config
    dataset_statistics = request.dataset_statistics
    configured_min_counts = request.vocabulary.segments.min_counts
    # Each customer has at least one basket, so min_customers is also a lower bound on the support count.
    lowest_min_counts = np.maximum(configured_min_counts, config.min_customers or 0)
    base_vocabulary = request.vocabulary.filter_by_min_count(lowest_min_counts)

    # Customer counts are known only after aggregation. If min_customers then leaves fewer than top_k
    # itemsets in a segment whose threshold can still be lowered, the search is repeated for twice as many.
    search_top_k = config.top_k
    while True:
        vocabulary = _apply_top_k(engine, request, base_vocabulary, search_top_k, request.limit)
        chunk_counts = compute_chunk_counts(engine, vocabulary, request.forced_chunk_count)
        itemsets, candidate_count = mine_frequent_itemsets(
            engine, dataset_statistics, vocabulary, chunk_counts, config.max_length, request.limit
        )
        if aggregate_spec:
            itemsets = aggregate_itemsets(
                engine, dataset_statistics, itemsets, aggregate_spec, config.min_customers, trend_limit
            )
        if not config.min_customers:
            break
        if not config.top_k or not search_top_k:
            itemsets = itemsets.filter_by_min_count(configured_min_counts)
            break

        kth_counts = get_kth_highest_counts(itemsets, config.top_k)
        is_segment_final = (kth_counts > 0) | (vocabulary.segments.min_counts == lowest_min_counts)
        if is_segment_final.all():
            itemsets = itemsets.filter_by_min_count(np.maximum(configured_min_counts, kth_counts))
            break
        search_top_k *= 2
        logger.debug("min_customers left fewer than top_k itemsets; searching for the top %d", search_top_k)

    return SearchResult(
        itemsets=replace(itemsets, level_names=level_names),
        max_chunk_count=int(chunk_counts.max(initial=1)),
        candidate_count=candidate_count,
    )


def search_condensed_itemsets(engine: Engine, request: SearchRequest) -> SearchResult:
    """Find only the closed or maximal itemsets, as ``itemsets.keep`` says.

    Args:
        engine: Runs the tasks.
        request: The baskets, the vocabulary and the settings.

    Raises:
        LimitError: If the condensed itemsets exceed ``request.limit`` or the memory.
    """
    config = request.itemsets_config
    # top_k counts all frequent itemsets, but request.limit counts only the condensed ones.
    top_k_limit = compute_itemset_limit(engine, MAX_ITEMSET_COUNT)
    vocabulary = _apply_top_k(engine, request, request.vocabulary, config.top_k, top_k_limit)
    chunk_counts = compute_chunk_counts(engine, vocabulary, request.forced_chunk_count)
    max_chunk_count = int(chunk_counts.max(initial=1))

    # The direct search sends all rows of a root to one task. For a large input with few frequent itemsets,
    # it is better to count them all with SON and filter them.
    if max_chunk_count > 1:
        _, max_candidate_count = engine.tuning.candidate_budget_range
        son_limit = replace(request.limit, max_count=min(request.limit.max_count, max_candidate_count))
        try:
            all_itemsets, candidate_count = mine_frequent_itemsets(
                engine, request.dataset_statistics, vocabulary, chunk_counts, config.max_length, son_limit
            )
        except LimitError:
            logger.debug("Over %d frequent itemsets, so the direct search is used", son_limit.max_count)
        else:
            return SearchResult(
                itemsets=filter_condensed(all_itemsets, config.keep),
                max_chunk_count=max_chunk_count,
                candidate_count=candidate_count,
            )

    itemsets = run_condensed_search(engine, request.dataset_statistics, vocabulary, config, request.limit)
    return SearchResult(itemsets=itemsets, max_chunk_count=1, candidate_count=len(itemsets))


def _apply_top_k(
    engine: Engine, request: SearchRequest, vocabulary: Vocabulary, top_k: int | None, limit: ItemsetLimit
) -> Vocabulary:
    """Raise the min_count of each segment of ``vocabulary`` to its ``top_k`` threshold, if that is set."""
    if not top_k:
        return vocabulary
    # Any value above the limit fails in the same way, and the probe's memory grows with the value.
    capped_top_k = min(top_k, limit.max_count + 1)
    with engine.enter_stage("Find the top_k count"):
        thresholds = find_top_k_thresholds(
            engine, request.dataset_statistics, vocabulary, capped_top_k, request.itemsets_config.max_length
        )
        return vocabulary.filter_by_min_count(thresholds)
