"""Build the flow that scans the input once and assembles its baskets, and validate that scan."""

import logging
from collections.abc import Sequence
from fractions import Fraction
from functools import partial

import numpy as np
import pyarrow as pa

from armspark.baskets.fragments import KEY_COLUMN_PREFIX, SEGMENT_COLUMN_PREFIX, FragmentBatch
from armspark.baskets.join import join_fragments
from armspark.baskets.shuffle import ShufflePlan, relay_fragments, scan_fragments
from armspark.engine.base import Engine, Flow
from armspark.errors import ErrorCode, InputError
from armspark.inputs.log import TransactionDataset
from armspark.model.baskets import Baskets
from armspark.model.encoding import build_dictionary_array
from armspark.model.scan_metrics import ScanMetrics

logger = logging.getLogger(__name__)

MAX_BUCKET_COUNT = 20_000
# If a larger fraction of the basket keys has rows on several days, the keys are taken to be reused.
MAX_MULTI_DAY_KEY_FRACTION = Fraction(1, 5)


def plan_shuffle(engine: Engine, dataset: TransactionDataset) -> ShufflePlan:
    """Choose the buckets and relays from the estimated size of ``dataset`` and the tuning of ``engine``."""
    task_count = engine.choose_task_count(dataset.estimated_line_count, engine.tuning.max_bucket_lines)
    return ShufflePlan.from_bucket_count(min(MAX_BUCKET_COUNT, task_count), engine.tuning)


def pack_baskets(engine: Engine, dataset: TransactionDataset) -> Flow[Baskets]:
    """Build the lazy flow that scans the input, shuffles its fragments and joins them into baskets.

    Compute the flow inside ``dataset.check_unchanged_on_error()``, and pass the ``metrics`` of all its
    values to ``validate_scan``.

    Args:
        engine: Runs the tasks.
        dataset: The input.

    Returns:
        One ``Baskets`` per task. With ``catalogue.levels``, each basket also contains its items' groups.
    """
    plan = plan_shuffle(engine, dataset)
    logger.debug("Shuffle of an estimated %.0f lines: %s", dataset.estimated_line_count, plan)

    addressed_messages = dataset.lines.map_partitions_with_index(partial(scan_fragments, plan))
    messages = addressed_messages.shuffle(plan.bucket_count)
    if plan.has_relays:
        addressed_messages = messages.map_partitions_with_index(partial(relay_fragments, plan))
        messages = addressed_messages.shuffle(plan.bucket_count)

    empty_batch = _create_empty_batch(dataset)
    join_bucket = partial(join_fragments, empty_batch, len(dataset.segment_schema), dataset.config)
    baskets = messages.map_partitions(join_bucket)
    group_mapper = dataset.catalogue.group_mapper
    if group_mapper:
        return baskets.map_partitions(partial(map, group_mapper.add_groups))
    return baskets


def validate_scan(
    dataset: TransactionDataset, bucket_metrics: Sequence[ScanMetrics]
) -> tuple[ScanMetrics, list[str]]:
    """Check that all buckets were built from the same input, and sum their metrics.

    Args:
        dataset: The input that was scanned.
        bucket_metrics: The ``Baskets.metrics`` of every bucket.

    Returns:
        The summed metrics, with the checksum that the buckets share, and notes for the run's summary.

    Raises:
        InputError: If the input changed during the job, if basket keys are reused on different days, or if
            ``dataset.validate_scan`` rejects the metrics.
    """
    total_metrics = ScanMetrics()
    for metrics in bucket_metrics:
        total_metrics.add(metrics)
    notes = dataset.validate_scan(total_metrics)

    if len({metrics.checksum for metrics in bucket_metrics}) > 1:
        raise create_input_changed_error()
    total_metrics.checksum = bucket_metrics[0].checksum

    if total_metrics.multi_day_key_count > MAX_MULTI_DAY_KEY_FRACTION * total_metrics.key_count:
        raise dataset.create_key_reuse_error(total_metrics.multi_day_key_count, total_metrics.key_count)
    return total_metrics, notes + _describe_skipped_data(dataset, total_metrics)


def create_input_changed_error() -> InputError:
    """Create the error for buckets whose checksums differ."""
    return InputError(
        ErrorCode.INPUT_CHANGED,
        "The input changed while the job ran: a partition that had to be read again returned different rows.",
        hint="Run the job again when the input is complete. A DataFrame must always return the same rows.",
    )


def _create_empty_batch(dataset: TransactionDataset) -> FragmentBatch:
    """Create a batch without fragments that has the column types of ``dataset``."""
    columns = {}
    for index, data_type in enumerate(dataset.segment_schema.types):
        columns[f"{SEGMENT_COLUMN_PREFIX}{index}"] = pa.array([], data_type)
    for index, data_type in enumerate(dataset.key_schema.types):
        columns[f"{KEY_COLUMN_PREFIX}{index}"] = pa.array([], data_type)
    for field in dataset.basket_attributes:
        columns[field.name] = pa.array([], field.type)

    empty_array = np.empty(0, np.int32)
    return FragmentBatch(
        basket_columns=pa.table(columns),
        lengths=empty_array,
        items=build_dictionary_array(empty_array, pa.array([], dataset.catalogue.item_type)),
        line_values=empty_array if dataset.config.value else None,
    )


def _describe_skipped_data(dataset: TransactionDataset, metrics: ScanMetrics) -> list[str]:
    """Return notes on lines without a key, oversized baskets, and baskets without a date."""
    notes = []
    if metrics.keyless_line_count:
        key_names = " or ".join(dataset.key_schema.names)
        notes.append(
            f"Rows skipped because they have an item but no {key_names}: {metrics.keyless_line_count:,}."
        )
    if metrics.oversized_basket_count:
        notes.append(f"Baskets excluded by input.max_basket_size: {metrics.oversized_basket_count:,}.")
    if metrics.undated_basket_count:
        notes.append(
            f"Baskets without a date, which are in no period of the trend: {metrics.undated_basket_count:,}."
        )
    return notes
