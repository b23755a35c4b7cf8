"""The columns of input.value, input.customer and input.period, as real files and DataFrames store them."""

import datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

import armspark
from tests.inputs.helpers import extract_numbers
from tests.support.engines import every_engine_in_ci
from tests.support.mining import build_frame, mine_frame, to_rows

THRESHOLDS = {"min_count": 1, "min_confidence": 1}
SETTINGS = {"basket": "basket", "item": "item", **THRESHOLDS}


def collect_by_itemset(result, column):
    """Return ``column`` of the itemsets table. The key is the concatenation of an itemset's items."""
    itemsets = result.itemsets
    if isinstance(itemsets, pd.DataFrame):
        itemsets = pa.table(itemsets)
    return {"".join(row["items"]): row[column] for row in to_rows(itemsets)}


def build_single_item_baskets(**columns):
    """Return a table in which row 0 is a basket of the item "0", and so on, with these further columns."""
    row_count = len(next(iter(columns.values())))
    items = [str(index) for index in range(row_count)]
    return pa.table({"basket": range(row_count), "item": items, **columns})


@pytest.mark.parametrize(
    "data_type", [pa.string(), pa.float64(), pa.float32(), pa.decimal128(12, 5)], ids=str
)
def test_value_of_any_type_rounds_half_to_even(data_type):
    # As doubles, some of these ties are slightly above the half and some slightly below.
    amounts = pa.array(["0.00005", "0.00015", "0.00025", "-1.00035", "19.99", "1234.56", None])

    result = armspark.mine(build_single_item_baskets(paid=amounts.cast(data_type)), **SETTINGS, value="paid")

    expected = {"0": 0, "1": 0.0002, "2": 0.0002, "3": -1.0004, "4": 19.99, "5": 1234.56, "6": 0}
    assert collect_by_itemset(result, "value") == expected


@pytest.mark.parametrize(
    "data_type", [pa.string(), pa.float64(), pa.float32(), pa.decimal128(12, 5)], ids=str
)
def test_value_negative_amounts_are_counted_in_note(data_type):
    amounts = pa.array(["-1.00035", "19.99", "0", None, "-2", "-3"]).cast(data_type)
    lines = pa.table({"basket": [1] * 6, "item": list("aaabbb"), "paid": amounts})

    result = armspark.mine(lines, **SETTINGS, value="paid")

    assert [extract_numbers(note) for note in result.notes] == [["3"]]


@pytest.mark.parametrize("data_type", [pa.string(), pa.decimal128(20, 4)], ids=str)
def test_value_beyond_double_precision_keeps_last_digit(data_type):
    amounts = pa.array(["400000000000000.0003", "-400000000000000.0001"]).cast(data_type)
    lines = pa.table({"basket": [1, 2], "item": ["a", "a"], "paid": amounts})

    result = armspark.mine(lines, **SETTINGS, value="paid")

    assert collect_by_itemset(result, "value") == {"a": 0.0002}


@pytest.mark.parametrize("source", ["german_csv", "dataframe"])
def test_aggregates_german_csv_and_typed_dataframe_give_same_result(write_file, source):
    settings = SETTINGS | {"customer": "card", "value": "paid", "period": {"column": "sold"}}
    if source == "german_csv":
        settings["decimal"] = ","
        data = write_file(
            "log.csv",
            "Basket;Item;Card;Paid;Sold\n"
            "1;a;17850.0;1.200,50;31.01.2026 23:59\n"
            "1;b;NULL; 2 ;01.02.2026 00:01\n"
            "2;a;17850;;02.02.2026\n"
            "3;a; ;NULL;NULL\n"
            "4;a;NA;0,5;03.02.2026\n"
            "Total;;;lots;\n",
        ).parent
    else:
        data = pd.DataFrame(
            {
                "basket": [1, 1, 2, 3, 4],
                "item": ["a", "b", "a", "a", "a"],
                "card": [17850, None, 17850, None, None],
                "paid": [1200.5, 2, None, None, 0.5],
                "sold": pd.to_datetime(["2026-01-31", "2026-02-01", "2026-02-02", None, "2026-02-03"]),
            }
        )

    result = armspark.mine(data, **settings)

    assert collect_by_itemset(result, "customers") == {"a": 3, "b": 1, "ab": 1}
    assert collect_by_itemset(result, "value") == {"a": 1201, "b": 2, "ab": 1202.5}
    trend = [tuple(row.values()) for row in pa.table(result.trend).to_pylist() if row["items"] == ["b"]]
    assert trend == [(["b"], datetime.date(2026, 1, 1), 1, 1), (["b"], datetime.date(2026, 2, 1), 0, 2)]
    # Basket 3 has no date, so it is missing from the table named trend.
    assert [extract_numbers(note) for note in result.notes if "trend" in note] == [["1"]]


def test_value_accounting_notation_is_negative():
    lines = build_single_item_baskets(paid=["(1,250.50)", "3.25-", "\u22127", "-2", "4"])

    result = armspark.mine(lines, **SETTINGS, value="paid")

    assert collect_by_itemset(result, "value") == {"0": -1250.5, "1": -3.25, "2": -7, "3": -2, "4": 4}


def test_value_on_filtered_row_is_not_parsed(write_file):
    path = write_file("log.csv", "basket,item,paid\n1,a,2\n1,void,n/a\n")

    result = armspark.mine(path, **SETTINGS, value="paid", where="item != 'void'")

    assert collect_by_itemset(result, "value") == {"a": 2}


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        ("day", datetime.date(2026, 5, 17)),
        ("week", datetime.date(2026, 5, 11)),
        ("month", datetime.date(2026, 5, 1)),
        ("quarter", datetime.date(2026, 4, 1)),
        ("year", datetime.date(2026, 1, 1)),
    ],
    ids=str,
)
def test_period_is_first_day_in_session_time_zone(unit, expected):
    # Monday in UTC, and Sunday in New York.
    timestamps = pa.array([datetime.datetime(2026, 5, 18, 2)], pa.timestamp("us", "UTC"))

    result = armspark.mine(
        build_single_item_baskets(sold=timestamps),
        **SETTINGS,
        period={"column": "sold", "by": unit},
        spark={"spark.sql.session.timeZone": "America/New_York"},
    )

    assert result.trend["period"].to_pylist() == [expected]


@every_engine_in_ci
def test_customer_and_value_expressions_are_evaluated(engine):
    columns = {"basket": pa.int64(), "item": pa.string(), "card": pa.int32(), "price": pa.decimal128(6, 2)}
    rows = [(1, "a", 7, Decimal("1.10")), (2, "a", 7, Decimal("2.20")), (3, "a", 0, None), (4, "a", 0, None)]
    lines = build_frame(engine, rows, columns=columns)

    with mine_frame(
        engine, lines, **THRESHOLDS, customer={"expr": "nullif(card, 0)"}, value={"expr": "3 * price"}
    ) as result:
        assert collect_by_itemset(result, "customers") == {"a": 3}
        assert collect_by_itemset(result, "value") == {"a": 9.9}


@every_engine_in_ci
def test_customer_with_baskets_layout_is_counted(engine):
    columns = {"items": pa.list_(pa.string()), "card": pa.int32()}
    baskets = build_frame(engine, [(["a", "b"], 7), (["a"], 7), ([], 8), (["a"], 0)], columns=columns)

    with mine_frame(
        engine, baskets, **THRESHOLDS, layout="baskets", item="items", customer={"expr": "nullif(card, 0)"}
    ) as result:
        assert collect_by_itemset(result, "customers") == {"a": 2, "b": 1, "ab": 1}


def test_one_hot_customer_and_period_columns_are_not_items():
    table = pa.table({"card": [5, 5], "sold": ["2026-01-01"] * 2, "a": [1, 1], "b": [0, 1]})

    result = armspark.mine(table, **THRESHOLDS, layout="one_hot", customer="card", period={"column": "sold"})

    assert collect_by_itemset(result, "customers") == {"a": 1, "b": 1, "ab": 1}


def test_catalogue_levels_cast_items_to_text_and_keep_ungrouped_items():
    lines = pa.table({"basket": [1, 1, 1], "item": [1, 2, 5]})
    products = pd.DataFrame({"item": [1, 2, 5], "name": ["tea", "jam", "bag"], "aisle": [7, None, 8]})
    catalogue = {"path": products, "item": "item", "label": "name", "levels": "aisle"}

    result = armspark.mine(lines, **SETTINGS, exclude="005", catalogue=catalogue)

    assert collect_by_itemset(result, "item_labels") == {
        "1": ["tea"],
        "2": ["jam"],
        "aisle=7": [None],
        "12": ["tea", "jam"],
        "2aisle=7": ["jam", None],
    }
    # One item on one line has no aisle: item 2.
    assert "aisle" in result.notes[0]
    assert extract_numbers(result.notes[0]) == ["1", "1", "2"]
