"""Random logs for the tests of aggregates, and the comparison of tables with ``aggregates_oracle``."""

import datetime
import random

import pyarrow as pa
import pytest

from tests.support.mining import build_frame, to_rows

LOG_COLUMNS = {
    "store": pa.string(),
    "basket": pa.int64(),
    "item": pa.string(),
    "customer": pa.string(),
    "value": pa.float64(),
    "day": pa.date32(),
}
AGGREGATE_SETTINGS = {"customer": "customer", "value": "value", "period": {"column": "day"}}
# A brand spans several types, f has no brand, and the item g is missing.
CATALOGUE = pa.table({"sku": list("abcdef"), "type": list("xxxyyz"), "brand": [1, 2, 1, 2, 2, None]})

_LINE_VALUES = [None, 0.0, 1.0, 2.5, -0.99, 0.00005, 0.00015, 19.99, 1234567.891]


def generate_lines(seed, store_count=1, basket_count=60):
    """Return lines as dictionaries of ``LOG_COLUMNS``, with nulls, repeats, rare items and empty baskets.

    The customer c0 has a third of the baskets, and the items c, d and f are correlated. With an odd ``seed``
    the lines are shuffled.
    """
    rng = random.Random(seed)
    lines = []
    for basket in range(basket_count):
        other_customers = [f"c{rng.randrange(1, 12)}" for _ in range(5)]
        customer = rng.choice([None, "c0", "c0", "c0", *other_customers])
        items = rng.choices("abcdefg", k=rng.randrange(7))
        if rng.random() < 0.4:
            items += ["c", "d", "f"]
        rare_item_count = rng.choice([0, 0, 0, 1, 5, 20])
        items += [f"rare {basket} {index}" for index in range(rare_item_count)]
        store = f"s{rng.randrange(store_count)}"
        first_day = datetime.date(2026, rng.choice([1, 2, 4]), 28)
        next_month_day = first_day + datetime.timedelta(days=5)
        has_dates = basket % 9 != 0

        for item in items or [None]:
            day = rng.choice([None, first_day, first_day, next_month_day]) if has_dates else None
            lines.append(
                {
                    "store": store,
                    "basket": basket,
                    "item": item,
                    "customer": rng.choice([customer, customer, None]),
                    "value": rng.choice(_LINE_VALUES),
                    "day": day,
                }
            )
    return rng.sample(lines, len(lines)) if seed % 2 else lines


def build_log_frame(engine, lines):
    rows = [tuple(line[name] for name in LOG_COLUMNS) for line in lines]
    return build_frame(engine, rows, columns=LOG_COLUMNS)


def get_segment_columns(store_count):
    """Return the value of ``segment_by`` for a log of ``store_count`` stores."""
    return ["store"] if store_count > 1 else []


def build_level_groups(*levels):
    """Return the groups of each item at these ``catalogue.levels``, named as in ``type=x``."""
    return {
        row["sku"]: [f"{level}={row[level]}" for level in levels if row[level] is not None]
        for row in CATALOGUE.to_pylist()
    }


def build_group_lookup(column):
    """Return the value of the catalogue's ``column`` for each item that has one."""
    return {row["sku"]: row[column] for row in CATALOGUE.to_pylist() if row[column] is not None}


def assert_rows_equal(frame, key_columns, expected_by_store):
    """Assert that ``frame`` has exactly the oracle's rows, and their values in the columns that both have.

    Args:
        frame: An Arrow table or a Spark DataFrame. Without a column ``store``, its rows belong to s0.
        key_columns: The columns that identify a row within a store.
        expected_by_store: The oracle's result for each store.
    """

    def get_key(row):
        values = [tuple(row[name]) if isinstance(row[name], list) else row[name] for name in key_columns]
        return row.get("store", "s0"), values[0] if len(values) == 1 else tuple(values)

    rows = to_rows(frame)
    actual_rows = {get_key(row): row for row in rows}
    expected_rows = {
        (store, key): row
        for store, store_rows in expected_by_store.items()
        for key, row in store_rows.items()
    }
    assert actual_rows.keys() == expected_rows.keys()
    assert len(rows) == len(expected_rows)
    for key, expected_row in expected_rows.items():
        columns = expected_row.keys() & actual_rows[key].keys()
        actual = {name: actual_rows[key][name] for name in columns}
        expected = {name: float(expected_row[name]) for name in columns}
        assert actual == pytest.approx(expected, rel=1e-12), key
