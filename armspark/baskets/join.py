"""Join the fragments of one bucket into baskets, by the value of the key and never by its hash."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armspark.baskets.fragments import (
    KEY_COLUMN_PREFIX,
    FragmentBatch,
    concatenate_fragments,
    select_key_columns,
)
from armspark.baskets.shuffle import ShuffleMessage, extract_fragments
from armspark.config.sections import BasketsConfig
from armspark.config.values import Expr
from armspark.errors import ErrorCode, InputError
from armspark.inputs.ids import KeyNormalizer
from armspark.kernels.arrays import BoolArray, Int32Array, Int64Array, lengths_to_offsets
from armspark.model.baskets import NO_PERIOD, Baskets
from armspark.model.encoding import group_rows, hash_rows
from armspark.model.scan_metrics import ScanMetrics
from armspark.text import format_list, quote_identifier


def join_fragments(
    empty_batch: FragmentBatch,
    segment_column_count: int,
    config: BasketsConfig,
    messages: Iterator[ShuffleMessage],
) -> Iterator[Baskets]:
    """Run a bucket's task: join its fragments, drop repeated items, and filter the baskets.

    Args:
        empty_batch: A batch without fragments. It supplies the column types if the bucket is empty.
        segment_column_count: The number of ``segment_by`` columns.
        config: The input's settings.
        messages: Everything that was sent to the bucket.

    Yields:
        Exactly one ``Baskets``.

    Raises:
        InputError: If a basket has two customers.
    """
    metrics = ScanMetrics()
    basket_columns, item_lists = concatenate_fragments([empty_batch, *extract_fragments(messages, metrics)])
    keys = select_key_columns(basket_columns)
    basket_ids, representative_fragments = _assign_basket_ids(keys, segment_column_count)
    basket_count = len(representative_fragments)
    # Without segments, and with one fragment per basket, the fragments already are the baskets, in order.
    if segment_column_count or basket_count < keys.num_rows:
        item_lists.regroup(basket_ids, basket_count)
        keys = keys.take(representative_fragments)
    item_lists.deduplicate()
    sizes = np.diff(item_lists.offsets)

    if "day_number" in basket_columns.column_names:
        metrics.key_count += basket_count
        metrics.multi_day_key_count += _count_multi_day_baskets(
            basket_columns, basket_ids, representative_fragments
        )
    is_kept = _mark_kept_baskets(basket_columns, basket_ids, sizes, config.max_basket_size, metrics)
    customers = None
    if config.customer:
        customers = _resolve_customers(basket_columns, basket_ids, is_kept, config.customer)
    periods = None
    if config.period:
        periods = _find_earliest_periods(basket_columns, basket_ids, basket_count)[is_kept]
        metrics.undated_basket_count += int(np.count_nonzero(periods == NO_PERIOD))
    if not is_kept.all():
        keys = keys.filter(is_kept)
        sizes = sizes[is_kept]
        item_lists.filter_lists(is_kept)

    segment_columns, segment_offsets = _find_segments(keys, segment_column_count)
    yield Baskets(
        keys=keys,
        key_hashes=hash_rows(keys.columns, keys.num_rows),
        sizes=sizes,
        item_codes=item_lists.item_codes,
        items=item_lists.items,
        segment_columns=segment_columns,
        segment_offsets=segment_offsets,
        metrics=metrics,
        line_values=item_lists.line_values,
        customers=customers,
        periods=periods,
    )


def _assign_basket_ids(keys: pa.Table, segment_column_count: int) -> tuple[Int32Array, Int64Array]:
    """Number the baskets so that those of one segment are consecutive.

    Args:
        keys: The segment columns and key columns, with one row per fragment.
        segment_column_count: The number of leading columns that are segment columns.

    Returns:
        The basket id of each fragment, and the index of one fragment of each basket.
    """
    basket_ids, representative_fragments = group_rows(keys.columns, keys.num_rows)
    if not segment_column_count:
        return basket_ids, representative_fragments
    segment_ids, _ = group_rows(keys.columns[:segment_column_count], keys.num_rows)
    basket_order = np.argsort(segment_ids[representative_fragments], kind="stable")
    new_basket_ids = np.empty(len(basket_order), np.int32)
    new_basket_ids[basket_order] = np.arange(len(basket_order))
    return new_basket_ids[basket_ids], representative_fragments[basket_order]


def _count_multi_day_baskets(
    basket_columns: pa.Table, basket_ids: Int32Array, representative_fragments: Int64Array
) -> int:
    """Count the baskets whose fragments do not all have the same ``day_number``."""
    fragment_days = basket_columns["day_number"].to_numpy()
    basket_days = fragment_days[representative_fragments]
    is_on_other_day = fragment_days != basket_days[basket_ids]
    return len(np.unique(basket_ids[is_on_other_day]))


def _mark_kept_baskets(
    basket_columns: pa.Table,
    basket_ids: Int32Array,
    sizes: Int64Array,
    max_basket_size: int | None,
    metrics: ScanMetrics,
) -> BoolArray:
    """Mark the baskets that have a line passing ``basket_where``, and at most ``max_basket_size`` items.

    Those that fail only ``max_basket_size`` are counted in ``metrics``.
    """
    if "passes" in basket_columns.column_names:
        passing_basket_ids = basket_ids[basket_columns["passes"].to_numpy()]
        is_kept = np.bincount(passing_basket_ids, minlength=len(sizes)) > 0
    else:
        is_kept = np.ones(len(sizes), np.bool_)
    if max_basket_size:
        is_oversized = is_kept & (sizes > max_basket_size)
        if is_oversized.any():
            metrics.oversized_basket_count += int(is_oversized.sum())
            is_kept &= ~is_oversized
    return is_kept


def _find_earliest_periods(basket_columns: pa.Table, basket_ids: Int32Array, basket_count: int) -> Int32Array:
    """Return the earliest period among each basket's fragments, or ``NO_PERIOD`` if none has a date."""
    periods = np.full(basket_count, NO_PERIOD, np.int32)
    np.minimum.at(periods, basket_ids, basket_columns["period"].to_numpy())
    return periods


def _find_segments(keys: pa.Table, segment_column_count: int) -> tuple[list[pa.Array], Int64Array]:
    """Return ``Baskets.segment_columns`` and ``Baskets.segment_offsets`` for ``keys``, grouped by segment."""
    columns = keys.columns[:segment_column_count]
    segment_ids, representative_baskets = group_rows(columns, keys.num_rows)
    segment_columns = [column.take(representative_baskets).combine_chunks() for column in columns]
    return segment_columns, lengths_to_offsets(np.bincount(segment_ids))


def _resolve_customers(
    basket_columns: pa.Table, basket_ids: Int32Array, is_kept: BoolArray, customer_column: str | Expr
) -> pa.Array:
    """Return the customer of each kept basket: the non-null value among its fragments, or else null.

    Args:
        basket_columns: One row per fragment.
        basket_ids: The basket of each fragment.
        is_kept: For each basket, whether it passed the filters.
        customer_column: The value of ``input.customer``, for messages.

    Raises:
        InputError: If a kept basket has two different customers.
    """
    customer_batch = pa.record_batch([basket_columns["customer"].combine_chunks()], ["customer"])
    normalize_customers = KeyNormalizer(["customer"], [str(customer_column)])
    customers = normalize_customers(customer_batch, ScanMetrics())["customer"]

    # For each basket, choose any one fragment that has a customer, or -1 if there is none.
    fragment_indices = np.flatnonzero(customers.is_valid())
    chosen_fragments = np.full(len(is_kept), -1)
    chosen_fragments[basket_ids[fragment_indices]] = fragment_indices

    # The basket's other fragments with a customer must agree with the chosen one.
    is_unchosen = chosen_fragments[basket_ids[fragment_indices]] != fragment_indices
    fragment_indices = fragment_indices[is_unchosen & is_kept[basket_ids[fragment_indices]]]
    reference_indices = chosen_fragments[basket_ids[fragment_indices]]
    is_conflict = pc.not_equal(customers.take(fragment_indices), customers.take(reference_indices))
    conflict_index = pc.index(is_conflict, True).as_py()
    if conflict_index >= 0:
        fragment_index = fragment_indices[conflict_index]
        conflicting_customers = customers.take([fragment_index, reference_indices[conflict_index]])
        raise _create_customer_conflict_error(
            basket_columns, fragment_index, sorted(conflicting_customers.to_pylist()), customer_column
        )

    chosen_fragments = chosen_fragments[is_kept]
    return customers.take(pa.array(chosen_fragments, mask=chosen_fragments < 0))


def _create_customer_conflict_error(
    basket_columns: pa.Table, fragment_index: int, customers: list[object], customer_column: str | Expr
) -> InputError:
    """Create the error for the basket of ``fragment_index``, which has both of ``customers``."""
    key_column_names = [name for name in basket_columns.column_names if name.startswith(KEY_COLUMN_PREFIX)]
    basket_key = [basket_columns[name][fragment_index].as_py() for name in key_column_names]
    customer_sql = customer_column if isinstance(customer_column, Expr) else quote_identifier(customer_column)
    return InputError(
        ErrorCode.CONFLICTING_CUSTOMERS,
        f"input.customer: basket {format_list(basket_key)} has two customers in {customer_column}: "
        f"{format_list(customers)}.",
        hint="Fix the basket's rows or, if different customers reuse a key, add this to input.basket: "
        f"{{expr: \"coalesce(cast({customer_sql} AS string), '-')\"}}",
        setting="input.customer",
        column=str(customer_column),
        value=customers,
        basket=basket_key,
    )
