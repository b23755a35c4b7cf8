"""Basket keys and segment columns of unusual types."""

import datetime
import json
import re
from contextlib import nullcontext
from decimal import Decimal

import pyarrow as pa
import pytest

from armspark.arrow import UTC_TIMESTAMP
from armspark.engine.spark.settings import apply_sql_settings
from tests.support.engines import every_engine, parametrize_engines
from tests.support.mining import (
    LINE_COLUMNS,
    build_frame,
    collect_counts,
    compute_expected_counts,
    mine_frame,
    to_rows,
)

NAN = float("nan")


@every_engine
def test_float_key_merges_signed_zeros_and_skips_nan(engine):
    lines = [(0.0, "a"), (1.0, "b"), (-0.0, "c"), (NAN, "d"), (NAN, "e")]
    frame = build_frame(engine, lines, partition_count=1, columns=LINE_COLUMNS | {"basket": pa.float64()})

    result = mine_frame(engine, frame, min_count=1, min_confidence=1)

    assert collect_counts(result) == compute_expected_counts([["a", "c"], ["b"]], min_confidence=1)
    (skipped_rows_note,) = result.notes
    assert "basket" in skipped_rows_note
    assert re.findall(r"\d+", skipped_rows_note) == ["2"]


@parametrize_engines("embedded", "spark", slow=["connect"])
@pytest.mark.parametrize("use_large_types", ["false", "true"])
def test_segment_by_any_type_preserves_values(engine, session, tune_engine, use_large_types):
    """The one basket leaves the other buckets empty, and the session has settings that affect Arrow types."""
    tune_engine(min_task_lines=1)
    noon = datetime.datetime(2026, 1, 30, 12, tzinfo=datetime.UTC)
    segment_types = {
        "timestamp_value": UTC_TIMESTAMP,
        "date_value": pa.date32(),
        "decimal_value": pa.decimal128(5, 2),
        "boolean_value": pa.bool_(),
        "binary_value": pa.binary(),
        "null_value": pa.string(),
        "zero_value": pa.float64(),
        "nan_value": pa.float32(),
    }
    common_values = (noon, noon.date(), Decimal("1.50"), True, bytearray(b"\xff"), None)
    lines = [(*common_values, 0.0, NAN, 1, "a"), (*common_values, -0.0, -NAN, 1, "b")]
    frame = build_frame(engine, lines, partition_count=1, columns=segment_types | LINE_COLUMNS)
    session_settings = {
        "spark.sql.session.timeZone": "Europe/Paris",
        "spark.sql.execution.arrow.useLargeVarTypes": use_large_types,
    }

    with (
        apply_sql_settings(session, session_settings) if session else nullcontext(),
        mine_frame(engine, frame, min_count=1, min_confidence=1, segment_by=list(segment_types)) as result,
    ):
        rows = to_rows(result.itemsets)

    assert sorted(row["items"] for row in rows) == [["a"], ["a", "b"], ["b"]]
    for row in rows:
        timestamp, *other_values, _nan = (row[name] for name in segment_types)
        if session:  # PySpark returns a naive timestamp in the time zone of this process
            timestamp = timestamp.astimezone(datetime.UTC)
        assert (timestamp, *other_values) == (*common_values, 0.0)
    assert '"nan_value": "nan"' in json.dumps(result.segments, default=str, allow_nan=False)
