"""Scan the input and build the vocabulary of its frequent items. Mining and substitutes both start here."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from armspark.baskets.item_counts import ItemCounts
from armspark.baskets.item_statistics import (
    DatasetStatistics,
    ItemFilter,
    MinCountFunction,
    compute_dataset_statistics,
)
from armspark.engine.base import Engine
from armspark.errors import ErrorCode, InputError
from armspark.inputs.log import TransactionDataset
from armspark.kernels.arrays import BoolArray
from armspark.model.vocabulary import Segments, Vocabulary
from armspark.store.manifest import DatasetSummary, SegmentStatistics

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScanResult:
    """The result of ``scan_frequent_items``.

    Attributes:
        dataset_statistics: The persisted baskets and their statistics. Its ``item_counts`` is not None.
        vocabulary: The segments to mine, and the items that reach the min_count of each.
        skipped_segments: The segments with fewer than ``input.min_segment_baskets`` baskets.
    """

    dataset_statistics: DatasetStatistics
    vocabulary: Vocabulary
    skipped_segments: list[SegmentStatistics]


@contextmanager
def scan_frequent_items(
    engine: Engine,
    dataset: TransactionDataset,
    compute_min_counts: MinCountFunction,
    excluded_items: tuple[str, ...],
) -> Iterator[ScanResult]:
    """Scan the input, persist its baskets, and find the frequent items.

    Args:
        engine: Runs the tasks.
        dataset: The input.
        compute_min_counts: Maps the basket count of each segment to its min_count.
        excluded_items: The names of the items to leave out of the vocabulary. Their baskets still count.

    Yields:
        The result. Its baskets stay persisted until the context exits.

    Raises:
        InputError: If the input has no baskets, cannot be read, or changes during the job.
    """
    normalized_exclusions = dataset.catalogue.normalized_exclusions
    item_filter = ItemFilter(
        compute_min_counts=compute_min_counts,
        min_segment_baskets=dataset.config.min_segment_baskets or 0,
        excluded_items=tuple(normalized_exclusions.get(name, name) for name in excluded_items),
    )
    with (
        dataset.check_unchanged_on_error(),
        compute_dataset_statistics(engine, dataset, item_filter) as dataset_statistics,
    ):
        yield _build_scan_result(dataset, dataset_statistics, item_filter)


def build_dataset_summary(
    engine: Engine,
    dataset: TransactionDataset,
    dataset_statistics: DatasetStatistics,
    segments: list[SegmentStatistics],
) -> DatasetSummary:
    """Build the manifest keys that describe the input.

    Args:
        engine: Supplies the time zone.
        dataset: The input.
        dataset_statistics: The statistics of its scan, which found at least one basket.
        segments: The mined and the skipped segments. They are omitted without ``input.segment_by``.
    """
    assert dataset_statistics.item_counts is not None
    return DatasetSummary(
        baskets=int(dataset_statistics.item_counts.basket_counts.sum()),
        rows={"read": 0, "without_key": 0, **dataset_statistics.scan_metrics.to_manifest_rows()},
        segments=segments if len(dataset.segment_schema) else [],
        time_zone=engine.time_zone,
    )


def build_segment_statistics(
    segments: Segments, segment_index: int, itemset_count: int | None
) -> SegmentStatistics:
    """Build the manifest's record of one segment.

    Args:
        segments: The segments of the run.
        segment_index: An index into ``segments``.
        itemset_count: The number of itemsets in the segment, or None if it was skipped.
    """
    return SegmentStatistics(
        values=segments.get_column_values(segment_index),
        baskets=int(segments.basket_counts[segment_index]),
        min_count=int(segments.min_counts[segment_index]),
        itemsets=itemset_count or 0,
        skipped=itemset_count is None,
    )


def _build_scan_result(
    dataset: TransactionDataset, dataset_statistics: DatasetStatistics, item_filter: ItemFilter
) -> ScanResult:
    item_counts = dataset_statistics.item_counts
    if item_counts is None:
        raise InputError(
            ErrorCode.NO_BASKETS,
            "\n".join(["There are no baskets to mine.", *dataset_statistics.notes]),
            hint="Check that the input has rows, and that its where, basket_where, window and "
            "max_basket_size do not exclude all of them.",
        )

    basket_counts = item_counts.basket_counts
    min_counts = item_filter.compute_min_counts(basket_counts)
    segments = Segments(dataset.segment_schema, item_counts.segment_columns, basket_counts, min_counts)
    is_mined = basket_counts >= item_filter.min_segment_baskets
    skipped_segments = [
        build_segment_statistics(segments, segment_index, itemset_count=None)
        for segment_index in np.flatnonzero(~is_mined).tolist()
    ]

    vocabulary = _build_vocabulary(item_counts, segments, is_mined)
    vocabulary = vocabulary.attach_labels(dataset.get_label_tables(dataset_statistics.label_tables))
    # item_counts also has each reducer's entry with the highest support, which may be infrequent.
    vocabulary = vocabulary.filter_by_min_count(vocabulary.segments.min_counts)
    logger.debug(
        "Scanned %d lines: %d baskets, %d frequent items, %d mined segments, %d skipped segments",
        dataset_statistics.scan_metrics.line_count,
        basket_counts.sum(),
        len(vocabulary.items),
        len(vocabulary.segments),
        len(skipped_segments),
    )
    return ScanResult(dataset_statistics, vocabulary, skipped_segments)


def _build_vocabulary(item_counts: ItemCounts, segments: Segments, is_mined: BoolArray) -> Vocabulary:
    """Build the vocabulary of the ``segments`` marked by ``is_mined``. The others have no entries."""
    new_segment_ids = np.cumsum(is_mined, dtype=np.int32) - 1
    return Vocabulary.from_entries(
        segments.take(np.flatnonzero(is_mined)),
        item_counts.items,
        new_segment_ids[item_counts.segment_ids],
        item_counts.item_ids,
        item_counts.support_counts,
    )
