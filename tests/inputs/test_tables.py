"""Catalog tables. tests/cluster/test_table_formats.py has Iceberg and Delta themselves."""

import numpy as np
import pytest

from armspark.engine.spark.frames import SparkFrame
from tests.support.engines import on_spark

pytestmark = on_spark

LAST_TWO = {"window": {"column": "dt", "days": 2}, "date": "2026-01-18"}


@pytest.fixture
def table(spark, write_file, tmp_path):
    """Eight partitions of 20,000 rows, which nobody has analysed."""
    for day in range(11, 19):
        skus = np.random.default_rng(day).integers(0, 50_000, 20_000)
        write_file(
            f"dt=2026-01-{day}/a.parquet", {"order": np.arange(20_000) // 10 + day * 10**6, "sku": skus}
        )
    columns = "(order long, sku long, dt string) USING parquet PARTITIONED BY (dt)"
    spark.sql(f"CREATE TABLE sized {columns} LOCATION '{tmp_path}/log'")
    spark.catalog.recoverPartitions("sized")
    yield "sized"
    spark.sql("DROP TABLE sized")


def test_a_table_without_statistics_is_sized_from_the_files_of_its_window(open_input, table):
    all_days, two_days = (
        open_input(table=table).estimated_line_count,
        open_input(table=table, **LAST_TWO).estimated_line_count,
    )

    assert 0.8 < all_days / 160_000 < 4
    assert two_days == pytest.approx(all_days / 4, rel=0.05)


@pytest.mark.parametrize(
    "reply",
    [{"dt": "2026-01-{}"}, {"partition": "dt=2026-01-{}"}, {"partition": "2026/01/{}"}],
    ids=["Delta 4.1", "Hive", "Hudi"],
)
def test_a_window_takes_each_kind_of_list_of_partitions(scan_input, table, monkeypatch, reply):
    partitions = [{name: value.format(day) for name, value in reply.items()} for day in range(11, 19)]
    monkeypatch.setattr(SparkFrame, "list_partitions", lambda *_: partitions)

    assert {order // 10**6 for order in scan_input(table=table, **LAST_TWO).baskets} == {17, 18}
