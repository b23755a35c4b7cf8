"""The entry point of mining: from a dataset to its frequent itemsets, manifest statistics and notes."""

import datetime
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from functools import partial

import numpy as np

from armspark.baskets.frequent_items import (
    ScanResult,
    build_dataset_summary,
    build_segment_statistics,
    scan_frequent_items,
)
from armspark.baskets.item_statistics import DatasetStatistics
from armspark.config.aggregate_spec import AggregateSpec
from armspark.config.sections import ItemsetsConfig, RulesConfig
from armspark.engine.base import Engine
from armspark.inputs.catalogue import describe_unmatched_labels
from armspark.inputs.log import TransactionDataset
from armspark.kernels.arrays import Int64Array
from armspark.mining import diagnostics
from armspark.mining.aggregation import count_size_bands
from armspark.mining.limit import compute_itemset_limit
from armspark.mining.strategies import (
    SearchRequest,
    SearchResult,
    search_all_itemsets,
    search_condensed_itemsets,
)
from armspark.model.condensed_itemsets import CondensedItemsets
from armspark.model.vocabulary import Itemsets
from armspark.store.manifest import InputFileSummary, MiningStatistics
from armspark.text import redact_credentials

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class MiningResult:
    """The result of ``mine_itemsets``.

    Attributes:
        itemsets: All frequent itemsets, or only the condensed ones if the others were not needed.
        statistics: The manifest keys that describe the input and the search.
        notes: Notes for the run's summary.
    """

    itemsets: Itemsets | CondensedItemsets
    statistics: MiningStatistics
    notes: list[str]


def mine_itemsets(
    engine: Engine,
    dataset: TransactionDataset,
    itemsets_config: ItemsetsConfig,
    max_itemsets: int,
    chunk_count: int | None,
    check_days: Callable[[Mapping[datetime.date, int]], None] | None = None,
    rules: RulesConfig | None = None,
) -> MiningResult:
    """Scan the input, and find every frequent itemset with its exact count and any aggregates.

    Args:
        engine: Runs the tasks.
        dataset: The input.
        itemsets_config: The ``itemsets`` section.
        max_itemsets: The value of ``limits.max_itemsets``.
        chunk_count: The value of ``son.chunks``, or None to let the planner choose.
        check_days: Called after the scan and before the search, with the row count of each day of the window
            in ascending order. It may raise to stop the job.
        rules: The ``rules`` section, if rules will be derived. Without it, and with ``itemsets.keep`` set to
            closed or maximal, the result may contain only those itemsets.

    Raises:
        InputError: If the input has no baskets, cannot be read, or changes during the job.
        LimitError: If the itemsets or the trend exceed ``max_itemsets`` or the memory.
    """
    min_count_function = partial(
        compute_min_counts, Fraction(itemsets_config.min_support or 0), itemsets_config.min_count or 1
    )
    with scan_frequent_items(engine, dataset, min_count_function, itemsets_config.exclude) as scan:
        if check_days is not None:
            check_days(_get_daily_row_counts(scan.dataset_statistics))

        aggregate_spec = _choose_aggregates(dataset, scan.dataset_statistics, rules)
        level_names = dataset.catalogue.level_names
        # Aggregates need the trie of all frequent itemsets, and with levels an itemset has no unique closure.
        supports_condensed_search = not aggregate_spec and not level_names
        needs_only_condensed = itemsets_config.keep != "all" and not rules

        limit = compute_itemset_limit(engine, max_itemsets, aggregate_spec.estimated_cell_count)
        hint = _choose_condensed_hint(itemsets_config.keep, supports_condensed_search, needs_only_condensed)
        logger.debug("Itemset limit: %s", limit.reason)
        request = SearchRequest(
            dataset_statistics=scan.dataset_statistics,
            vocabulary=scan.vocabulary,
            itemsets_config=itemsets_config,
            limit=replace(limit, alternative_hint=hint),
            forced_chunk_count=chunk_count,
        )
        if supports_condensed_search and needs_only_condensed:
            search_result = search_condensed_itemsets(engine, request)
        else:
            trend_limit = compute_itemset_limit(engine, max_itemsets)
            search_result = search_all_itemsets(engine, request, aggregate_spec, trend_limit, level_names)

    return MiningResult(
        itemsets=search_result.itemsets,
        statistics=_build_statistics(engine, dataset, scan, search_result, aggregate_spec),
        notes=_build_notes(dataset, scan, search_result.itemsets, itemsets_config),
    )


def compute_min_counts(min_support: Fraction, min_count: int, basket_counts: Int64Array) -> Int64Array:
    """Return, for each of ``basket_counts``, the higher of ``min_count`` and ``min_support`` times it.

    The product is exact and then rounded up. In floating point, 0.07 * 100 would exceed 7.
    """
    min_counts = [max(min_count, math.ceil(min_support * count)) for count in basket_counts.tolist()]
    return np.array(min_counts, np.int64)


def _get_daily_row_counts(dataset_statistics: DatasetStatistics) -> dict[datetime.date, int]:
    """Return the row count of each day of the window, in ascending order of the day."""
    return dict(sorted(dataset_statistics.scan_metrics.row_counts_by_day.items()))


def _choose_aggregates(
    dataset: TransactionDataset, dataset_statistics: DatasetStatistics, rules: RulesConfig | None
) -> AggregateSpec:
    config = dataset.config
    uses_adjusted_lift = rules is not None and "adjusted_lift" in rules.referenced_measures
    needs_size_bands = bool(config.value) or uses_adjusted_lift
    return AggregateSpec(
        customer=bool(config.customer),
        value=bool(config.value),
        bands=count_size_bands(dataset_statistics) if needs_size_bands else 0,
        period=bool(config.period),
    )


def _choose_condensed_hint(keep: str, supports_condensed_search: bool, needs_only_condensed: bool) -> str:
    """Return what the error for too many itemsets says about closed and maximal ones, if anything."""
    if supports_condensed_search:
        searched_type = keep if needs_only_condensed else "all"
        return diagnostics.CONDENSED_ITEMSET_HINTS[searched_type]
    if needs_only_condensed:
        return diagnostics.CONDENSED_SEARCH_UNSUPPORTED_HINT
    return ""


def _build_notes(
    dataset: TransactionDataset,
    scan: ScanResult,
    itemsets: Itemsets | CondensedItemsets,
    itemsets_config: ItemsetsConfig,
) -> list[str]:
    dataset_statistics = scan.dataset_statistics
    notes = [
        *dataset_statistics.notes,
        *diagnostics.build_dataset_notes(dataset, dataset_statistics),
        *diagnostics.describe_skipped_segments(scan.skipped_segments),
        *describe_unmatched_labels(dataset.catalogue.labels, itemsets.vocabulary.items),
    ]
    if len(scan.vocabulary.segments) and not len(itemsets):
        if len(scan.vocabulary) and itemsets_config.min_customers:
            notes.append(diagnostics.MIN_CUSTOMERS_NOT_MET_NOTE)
        else:
            assert dataset_statistics.item_counts is not None
            notes.append(diagnostics.describe_empty_result(dataset_statistics.item_counts))
    return notes


def _build_statistics(
    engine: Engine,
    dataset: TransactionDataset,
    scan: ScanResult,
    search_result: SearchResult,
    aggregate_spec: AggregateSpec,
) -> MiningStatistics:
    dataset_statistics = scan.dataset_statistics
    itemsets = search_result.itemsets
    mined_segments = [
        build_segment_statistics(itemsets.vocabulary.segments, segment_index, itemset_count)
        for segment_index, itemset_count in enumerate(itemsets.count_per_segment().tolist())
    ]
    summary = build_dataset_summary(
        engine, dataset, dataset_statistics, mined_segments + scan.skipped_segments
    )
    statistics = MiningStatistics(
        **summary,
        min_count=None if len(dataset.segment_schema) else mined_segments[0]["min_count"],
        chunks=search_result.max_chunk_count,
        candidates=search_result.candidate_count,
        basket_sketch=dataset_statistics.basket_sketch,
    )

    file_paths = dataset.source.get_file_paths()
    if file_paths:
        statistics["files"] = _summarize_input_files(file_paths)
    if dataset.config.window:
        daily_row_counts = _get_daily_row_counts(dataset_statistics)
        statistics["rows_by_day"] = {str(day): row_count for day, row_count in daily_row_counts.items()}
    if aggregate_spec:
        statistics["sums"] = asdict(aggregate_spec)
    return statistics


def _summarize_input_files(paths: Sequence[str]) -> InputFileSummary:
    """Count ``paths``, and name the first and the last relative to their common directory."""
    first_components = redact_credentials(min(paths)).split("/")
    last_components = redact_credentials(max(paths)).split("/")
    common_length = len(first_components) - 1  # if no component differs, only the file name remains
    for index, (first, last) in enumerate(zip(first_components, last_components, strict=False)):
        if first != last:
            common_length = index
            break
    return InputFileSummary(
        count=len(paths),
        first="/".join(first_components[common_length:]),
        last="/".join(last_components[common_length:]),
    )
