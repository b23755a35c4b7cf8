"""The generator of synthetic transaction logs."""

import pyarrow as pa
import pytest

from scripts import make_log

BASKET_COUNT = 2000


@pytest.fixture(autouse=True)
def small_tables(monkeypatch):
    """Each day has about 667 baskets, so it needs two tables."""
    monkeypatch.setattr(make_log, "MAX_BASKETS_PER_TABLE", 500)


def generate_log(seed):
    catalog = make_log.build_numbered_catalog(item_count=1000, seed=seed)
    return list(
        make_log.generate_daily_tables(
            catalog, basket_count=BASKET_COUNT, day_count=3, store_count=5, seed=seed
        )
    )


def test_generate_daily_tables_large_day_yields_several_tables():
    daily_tables = generate_log(seed=1)

    assert [date.day for date, _ in daily_tables] == [1, 1, 2, 2, 3, 3]


def test_generate_daily_tables_yields_requested_baskets():
    lines = pa.concat_tables(table for _, table in generate_log(seed=1))

    assert len(lines["order_id"].unique()) == BASKET_COUNT
    assert lines.group_by(["order_id", "store"]).aggregate([]).num_rows == BASKET_COUNT  # one store each
    assert 9 < lines.num_rows / BASKET_COUNT < 11


def test_generate_daily_tables_seed_determines_output():
    daily_tables = generate_log(seed=1)

    assert daily_tables == generate_log(seed=1)
    assert daily_tables != generate_log(seed=2)
