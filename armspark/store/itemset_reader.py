"""Read the itemsets table of a published run back into the model's ``Vocabulary`` and ``Itemsets``."""

import logging
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from armspark.arrow import decode_batch
from armspark.config.aggregate_spec import AggregateSpec
from armspark.errors import ErrorCode, InputError
from armspark.kernels.arrays import Int32Array, Int64Array, downcast_integers, lengths_to_offsets
from armspark.kernels.tries.level_order import build_level_trie
from armspark.kernels.tries.matching import EncodedBaskets
from armspark.model.aggregates import ItemsetAggregates
from armspark.model.encoding import encode_column, group_rows
from armspark.model.vocabulary import Itemsets, Segments, Vocabulary
from armspark.store.manifest import MiningManifest, ModelManifest
from armspark.store.runs import Run
from armspark.store.schemas import (
    AGGREGATES_TABLE,
    ITEMSETS_TABLE,
    LABEL_COLUMNS,
    RULE_SIDES,
    get_segment_columns,
)

logger = logging.getLogger(__name__)

_ENTRY_BITS = 32
_ENTRY_MASK = (1 << _ENTRY_BITS) - 1


def load_vocabulary(run: Run) -> Vocabulary:
    """Return the frequent items of ``run``, a mining run or a saved model.

    A segment without frequent items is left out.

    Raises:
        InputError: If the itemsets table is missing or unreadable.
    """
    manifest = _get_itemsets_manifest(run)
    schema = run.open_table(ITEMSETS_TABLE).schema
    segment_schema = pa.schema(schema.field(name) for name in get_segment_columns(schema.names))
    item_counts = _read_item_counts(run)
    columns = {name: item_counts[name].combine_chunks() for name in item_counts.column_names}
    support_counts = columns["freq"].to_numpy()

    item_ids, items = encode_column(columns["item"])
    segment_arrays = list(columns.values())[: len(segment_schema)]
    segment_ids, representative_rows = group_rows(segment_arrays, len(item_counts))
    if segment_arrays:
        basket_counts = columns["baskets"].to_numpy()[representative_rows]
        # The lowest count of any item stands in for each segment's min_count.
        min_counts = np.full(len(representative_rows), np.iinfo(np.int64).max)
        np.minimum.at(min_counts, segment_ids, support_counts)
    else:
        basket_counts = np.array([manifest["baskets"]])
        min_counts = np.array([manifest["min_count"]])
    segment_values = [array.take(representative_rows) for array in segment_arrays]
    segments = Segments(segment_schema, segment_values, basket_counts, min_counts)

    label_tables = []
    if "label" in columns:
        label_tables.append(pa.table({"item": columns["item"], "label": columns["label"]}))
    vocabulary = Vocabulary.from_entries(segments, items, segment_ids, item_ids, support_counts)
    return vocabulary.attach_labels(label_tables)


def encode_rule_sides(vocabulary: Vocabulary, rules: pa.RecordBatch) -> list[EncodedBaskets]:
    """Encode stored rules as entries of their run's vocabulary.

    Args:
        vocabulary: The result of ``load_vocabulary``.
        rules: Rows of the rules table, with the segment columns first.

    Returns:
        The antecedents and the consequents.

    Raises:
        InputError: If a rule has an item that is not in ``vocabulary``.
    """
    sides = [vocabulary.encode_item_lists(rules[side], rules.columns) for side in RULE_SIDES]
    if any(_has_unknown_entries(side) for side in sides):
        raise InputError(
            ErrorCode.RUN_CORRUPT,
            "A rule has an item that is not in the run's itemsets table.",
            hint="Run armspark mine again.",
            table=ITEMSETS_TABLE,
        )
    return sides


def load_itemsets(run: Run) -> Itemsets:
    """Return all frequent itemsets of ``run``, a mining run or a saved model, with any aggregates.

    Raises:
        InputError: If the run keeps only closed or maximal itemsets, or its tables are unreadable or
            inconsistent.
    """
    manifest = _get_itemsets_manifest(run)
    _validate_keep_mode(run)
    vocabulary = load_vocabulary(run)
    segment_columns = vocabulary.segments.schema.names
    aggregate_spec = AggregateSpec(**cast(dict[str, Any], manifest.get("sums", {})))
    if aggregate_spec:
        table = run.open_table(AGGREGATES_TABLE)
        batches = table.iter_batches()
    else:
        table = run.open_table(ITEMSETS_TABLE)
        batches = table.iter_batches([*segment_columns, "items", "freq"])

    # These start with an empty array, so that they can be concatenated even if the table has no rows.
    size_chunks: list[NDArray[Any]] = [np.empty(0, np.uint8)]
    path_chunks: list[NDArray[Any]] = [np.empty(0, np.uint8)]
    count_chunks: list[NDArray[Any]] = [np.empty(0, np.uint8)]
    cell_chunks = []
    empty_itemset_batches = []
    for batch in batches:
        if aggregate_spec:
            # The aggregates table also has a row for each segment's empty itemset. Only those have periods.
            empty_itemset_batches.append(decode_batch(batch.filter(batch["_periods"].is_valid())))
            batch = batch.filter(batch["_periods"].is_null())
            cell_chunks.append(batch["_cells"])
        item_lists = vocabulary.encode_item_lists(batch["items"], batch.columns[: len(segment_columns)])
        if _has_unknown_entries(item_lists):
            raise _create_changed_table_error(run)
        sizes = np.diff(item_lists.offsets)
        path_chunks.append(downcast_integers(_sort_lists_descending(sizes, item_lists.entries)))
        size_chunks.append(downcast_integers(sizes))
        count_chunks.append(batch["freq"].to_numpy())

    trie, node_by_row = build_level_trie(
        lengths_to_offsets(np.concatenate(size_chunks)), np.concatenate(path_chunks), len(vocabulary)
    )
    trie.freq[node_by_row] = np.concatenate(count_chunks)
    has_one_row_per_node = len(trie.freq) == len(node_by_row) == manifest["itemsets"] and trie.freq.all()
    if not has_one_row_per_node:
        raise _create_changed_table_error(run)
    itemsets = Itemsets(vocabulary, trie, level_names=run.level_names)
    logger.debug("Loaded %d itemsets from %s", len(itemsets), run.redacted_path)
    if not aggregate_spec:
        return itemsets

    empty_itemset_rows = pa.Table.from_batches(empty_itemset_batches, table.schema)
    aggregates = _build_aggregates(itemsets, aggregate_spec, empty_itemset_rows, cell_chunks, node_by_row)
    if aggregates is None:  # the kernels have no bounds checks, so they must not see a wrong layout
        raise _create_changed_table_error(run)
    return replace(itemsets, aggregates=aggregates)


def _get_itemsets_manifest(run: Run) -> MiningManifest | ModelManifest:
    """Narrow the manifest's type. Only these two types of run have an itemsets table."""
    return cast("MiningManifest | ModelManifest", run.manifest)


def _read_item_counts(run: Run) -> pa.Table:
    """Return one row for each frequent item of each segment, with the columns of ``_explode_itemsets``.

    An item's count is the highest among the itemsets that contain it, so closed itemsets determine it too.
    """
    table = run.open_table(ITEMSETS_TABLE)
    item_counts = _explode_itemsets(pa.RecordBatch.from_pylist([], table.schema))
    column_names = item_counts.column_names
    key_columns = [name for name in column_names if name not in ("freq", "baskets")]
    itemset_size = 1 if run.keep_mode == "all" else None
    for batch in table.iter_batches(itemset_size=itemset_size):
        item_rows = pa.concat_tables([item_counts, _explode_itemsets(decode_batch(batch))])
        maxima = item_rows.group_by(key_columns).aggregate([("freq", "max"), ("baskets", "max")])
        item_counts = maxima.rename_columns(column_names)
    return item_counts


def _explode_itemsets(itemsets: pa.RecordBatch) -> pa.Table:
    """Return one row for each item of each itemset.

    The columns are the segment columns, ``item``, ``label`` if there are labels, the itemset's ``freq`` and
    the segment's ``baskets``. The segment columns are renamed by position, so that no names collide.
    """
    row_indices = pc.list_parent_indices(itemsets["items"])
    columns = {}
    for position, name in enumerate(get_segment_columns(itemsets.schema.names)):
        columns[f"segment_{position}"] = itemsets[name].take(row_indices)
    columns["item"] = itemsets["items"].flatten()
    if LABEL_COLUMNS["items"] in itemsets.schema.names:
        columns["label"] = itemsets[LABEL_COLUMNS["items"]].flatten()
    columns["freq"] = itemsets["freq"].take(row_indices)
    basket_counts = np.rint(itemsets["freq"].to_numpy() / itemsets["support"].to_numpy()).astype(np.int64)
    columns["baskets"] = pa.array(basket_counts).take(row_indices)
    return pa.table(columns)


def _sort_lists_descending(sizes: Int64Array, entries: Int32Array) -> Int64Array:
    """Sort each list in ``entries`` in descending order, like a trie path. ``sizes`` has the lengths."""
    # One sort orders all lists: the high bits of a key hold the row, and the low bits the inverted entry.
    sort_keys = np.repeat(np.arange(len(sizes)), sizes) << _ENTRY_BITS
    sort_keys += _ENTRY_MASK
    sort_keys -= entries
    sort_keys.sort()
    return _ENTRY_MASK - (sort_keys & _ENTRY_MASK)


def _build_aggregates(
    itemsets: Itemsets,
    aggregate_spec: AggregateSpec,
    empty_itemset_rows: pa.Table,
    cell_chunks: list[pa.Array],
    node_by_row: Int32Array,
) -> ItemsetAggregates | None:
    """Reorder the stored cells from the order of the table's rows to the order of the trie's nodes.

    Args:
        itemsets: The itemsets, without aggregates.
        aggregate_spec: Which aggregates the run has.
        empty_itemset_rows: The rows of the aggregates table for each segment's empty itemset.
        cell_chunks: The column ``_cells`` of all other rows.
        node_by_row: The trie node of each of those other rows.

    Returns:
        The aggregates, or None if the cells do not fit the layout that the trie requires.
    """
    segments = itemsets.segments
    columns = [column.combine_chunks() for column in empty_itemset_rows.columns]
    segment_ids = segments.find_segment_ids(columns, len(empty_itemset_rows))
    # A segment without frequent items is not in the vocabulary. Its id is -1, so its row sorts first.
    unknown_segment_count = np.count_nonzero(segment_ids < 0)
    row_by_segment = np.argsort(segment_ids)[unknown_segment_count:]
    empty_itemset_cells = empty_itemset_rows["_cells"].combine_chunks().take(row_by_segment)
    periods = empty_itemset_rows["_periods"].combine_chunks().take(row_by_segment)
    if len(row_by_segment) != len(segments):
        if len(itemsets):
            return None
        # A table without itemsets has no row for the empty itemset either.
        periods = pa.array([[]] * len(segments), periods.type)

    layout = ItemsetAggregates.create_layout(
        aggregate_spec, periods, itemsets.trie, itemsets.get_segment_ids(slice(None))
    )
    if not len(itemsets):
        return replace(layout, cells=np.zeros(layout.cell_offsets[-1], np.int64))

    # In the layout, the empty itemsets follow the trie's nodes.
    list_type = pa.large_list(pa.int64())
    cell_lists = pa.concat_arrays([chunk.cast(list_type) for chunk in (*cell_chunks, empty_itemset_cells)])
    empty_itemset_indices = len(node_by_row) + np.arange(len(row_by_segment))
    cell_lists = cell_lists.take(np.append(np.argsort(node_by_row), empty_itemset_indices))
    if not np.array_equal(cell_lists.offsets, layout.cell_offsets):
        return None
    return replace(layout, cells=np.array(cell_lists.values))


def _has_unknown_entries(item_lists: EncodedBaskets) -> bool:
    return bool(item_lists.entries.min(initial=0) < 0)


def _validate_keep_mode(run: Run) -> None:
    if run.keep_mode != "all":
        raise InputError(
            ErrorCode.ALL_ITEMSETS_REQUIRED,
            f"{run.path} has only the {run.keep_mode} itemsets, and rules are derived from all itemsets.",
            hint="Mine again with itemsets.keep: all.",
            path=run.path,
            setting="itemsets.keep",
            value=run.keep_mode,
        )


def _create_changed_table_error(run: Run) -> InputError:
    table_path = run.table_path(ITEMSETS_TABLE)
    return InputError(
        ErrorCode.RUN_CORRUPT,
        f"{table_path} has changed since it was published.",
        hint="Run armspark mine again.",
        path=table_path,
        table=ITEMSETS_TABLE,
    )
