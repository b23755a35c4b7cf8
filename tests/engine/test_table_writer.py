"""Writing a lazy table with Arrow's Parquet writer and with Spark's."""

import datetime
import decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from armspark import ErrorCode, LimitError
from armspark.arrow import UTC_TIMESTAMP, take_as_dictionary
from armspark.engine.base import SideOutput
from armspark.engine.table_writer import write_task_output
from armspark.io import parquet
from armspark.store.schemas import build_itemsets_schema, build_rules_schema
from tests.support.engines import parametrize_engines
from tests.support.errors import raises_error
from tests.support.publishing import build_lazy_table, create_writer

SEGMENT_SCHEMA = pa.schema(
    {"region": pa.string(), "week": pa.date32(), "hour": UTC_TIMESTAMP, "band": pa.decimal128(5, 2)}
)
ITEMSETS_SCHEMA = build_itemsets_schema(pa.string(), SEGMENT_SCHEMA, is_labelled=True)


def iter_encoded_batches(task_index):
    """Yield an empty batch, a sliced one and a whole one. The dictionary of items changes between them."""
    for offset, row_count in ((0, 0), (1, 1), (0, 2)):
        item_indices = pa.array([0, 1, 2], pa.int32())
        items = pa.DictionaryArray.from_arrays(item_indices, [f"a{task_index}", f"b{offset}", "c"])
        labels = take_as_dictionary(pa.array(["Apple", None, "Apple"]), item_indices)
        columns = {
            "region": pa.array([None, "north"]).dictionary_encode(),
            "week": [datetime.date(2026, 1, 5)] * 2,
            "hour": pa.array([0, 3600 * 10**6], pa.timestamp("us", "UTC")),
            "band": pa.array([decimal.Decimal("1.50")] * 2, pa.decimal128(5, 2)),
            "items": pa.ListArray.from_arrays([0, 1, 3], items),
            "size": pa.array([1, 2], pa.int32()),
            "freq": [10**10, task_index],
            "support": [float("inf"), None],
            "item_labels": pa.ListArray.from_arrays([0, 1, 3], labels),
        }
        yield pa.record_batch(columns).slice(offset, row_count)


@parametrize_engines("embedded", "spark", slow=["connect"])
@pytest.mark.parametrize("is_local_master", [True, False], ids=["arrow_writer", "spark_writer"])
def test_write_table_encoded_batches_store_plain_rows_and_side_outputs(engine, tmp_path, is_local_master):
    def produce_batches(task_index):
        yield from iter_encoded_batches(task_index)
        yield SideOutput({"task": task_index})

    engine.is_local_master = is_local_master
    plain_batches = [batch.cast(ITEMSETS_SCHEMA) for index in (0, 1) for batch in iter_encoded_batches(index)]
    expected_rows = pa.Table.from_batches(plain_batches).to_pylist()

    with create_writer(engine, tmp_path, day=1) as writer:
        result = writer.write_table("itemsets", build_lazy_table(engine, ITEMSETS_SCHEMA, produce_batches))
        run = writer.publish_run({})

    table = pq.read_table(f"{run.path}/itemsets")
    assert result.row_count == 6
    assert sorted(side_output["task"] for side_output in result.side_outputs) == [0, 1]
    assert table.schema == ITEMSETS_SCHEMA
    assert sorted(table.to_pylist(), key=str) == sorted(expected_rows, key=str)


def test_write_table_no_rows_stores_schema(store):
    engine, output_path = store
    schema = build_rules_schema(pa.int64(), SEGMENT_SCHEMA, is_labelled=True, measures=["phi", "lift"])

    with create_writer(engine, output_path, day=1) as writer:
        result = writer.write_table("rules", build_lazy_table(engine, schema, lambda task_index: []))
        run = writer.publish_run({})

    assert result.row_count == 0
    assert run.open_table("rules").schema == schema
    assert schema.names[-5:] == ["leverage", "conviction", "phi", "antecedent_labels", "consequent_labels"]


def test_write_table_task_error_propagates_unchanged(store):
    engine, output_path = store

    def raise_limit_error(task_index):
        raise LimitError(ErrorCode.TOO_MANY_RULES, "too many", limit=5)

    table = build_lazy_table(engine, ITEMSETS_SCHEMA, raise_limit_error, task_count=1)

    with (
        raises_error(ErrorCode.TOO_MANY_RULES, LimitError, limit=5) as exception_info,
        create_writer(engine, output_path, day=1) as writer,
    ):
        writer.write_table("itemsets", table)

    assert str(exception_info.value) == "too many"


def test_write_task_output_merges_small_batches_and_splits_large_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "MAX_ROW_GROUP_ROWS", 10)
    batches = [pa.record_batch({"n": range(row_count)}) for row_count in (1, 2, 2, 25, 1)]

    (result,) = write_task_output(str(tmp_path), batches[0].schema, 0, batches)

    metadata = pq.read_metadata(tmp_path / "part-00000.parquet")
    row_group_sizes = [metadata.row_group(index).num_rows for index in range(metadata.num_row_groups)]
    assert result.row_count == 31
    assert row_group_sizes == [5, 10, 10, 5, 1]
