import operator
import random
from decimal import ROUND_HALF_UP, Context, Decimal, localcontext

import pyarrow as pa
import pytest

from armspark.errors import ErrorCode, InputError
from tests.inputs.helpers import extract_numbers
from tests.support.engines import parametrize_engines
from tests.support.errors import raises_error
from tests.support.mining import build_frame

PRICES = "order,sku,Unit Price,qty\n1,a,0.85,10\n2,b,0,9\n3,c,-1.5,2.0\n4,d,,1\nC5,e,2,1e1\n"


@pytest.mark.parametrize(
    ("where", "orders"),
    [
        ("`unit price` > 0 AND order NOT LIKE 'C%'", "1"),
        ("qty IN (2, 10) AND -1 < `Unit Price`", "1 C5"),
        ("qty * `Unit Price` BETWEEN 1 AND 9 OR coalesce(`Unit Price`, '0.5') = 0.5", "1 4"),
    ],
)
def test_a_number_compares_as_a_number_on_csv(scan_input, write_file, where, orders):
    write_file("a.csv", PRICES)
    assert sorted(scan_input(where=where).baskets) == orders.split()


@parametrize_engines("embedded", slow=["spark"])
@pytest.mark.parametrize(
    ("where", "orders"),
    [
        ("q > 0", "1 2"),
        ("0 <= q and q not between -1 and 2", "1"),
        ("q = '10' or s like 'q > 0'", "1"),
        ("nvl(q, 0) > 1 or coalesce(s, 'a') = 'a'", "1 3"),
        ("q + s > 11", "1"),
        ("-q < -1", "1"),
        ("trim(q) > 0.5 -- q > 1", "1"),
        ("if((q) > trim(s), true, false)", "1"),
        ("case when s between q and q then 0 when s > q then 1 end = 1", "2"),
        ("cast(coalesce(s, 0) as string) = '007'", "2"),
        ("nullif(s, 7) is null", "2 3"),
        ("sku = 'b' and s > 0 or sku != 'b' and `order` in (3, '4')", "2 3"),
    ],
)
def test_only_text_that_meets_a_number_is_read_as_one(scan_input, write_file, engine, where, orders):
    write_file("a.csv", "order,sku,q,s\n1,a,10,9\n2,b,0.5,007\n3,c,,\n")
    # On Spark, a function that we do not evaluate sends the whole condition there.
    where = where if engine.name == "embedded" else f"({where}\n) and hash(1) is not null"
    assert sorted(scan_input(where=where).baskets) == orders.split()


@parametrize_engines("embedded", slow=["spark"])
@pytest.mark.parametrize(
    ("rows", "where", "settings"),
    [
        ("10,9 9,10", "if(a > b, true, false)", {}),
        ("10,9 9,10", "case when (trim(a)) > b then true end", {}),
        ("10,9 9,10", "greatest(a, b) = a and least(a, b, 99) = '9'", {}),
        ("10,9 9,10", "coalesce(a, 0) > nvl(b, 0) and a > '9'", {}),
        ('"10,5","9,5" "9,5","10,5"', "replace(a, ',', '.') > replace(b, ',', '.')", {}),
        ("0.1,3 0.1,3.1", "a * b = 0.3 and a + a + a = 0.3 and 0.3 / a = b and 0.3 % a = 0", {}),
        ("0.0001,0.001 0,1", "a * b > 0", {}),
        ("1e-25,0 0,0", "a > 0 and a > b", {}),
        ("9007199254740993,9007199254740992 7,7", "a > b and a - b = 1 and a % 2 = 1", {}),
        ("123456789012345678901235,0 123456789012345678901234,0", "a in (5, 123456789012345678901235)", {}),
        ("C5,0 6,0", "a in ('C5', 5)", {}),
        ('"1,250.75",0 "1,250,000",0', "a between 1250 and 1251 and cast(a as double) = 1250.75", {}),
        ('"1,250",0 1.25,0', "a = 1250", {"decimal": "."}),
        (
            '"1.250,5","12,50" "9,5","12,50"',
            "a > b and a > coalesce(null, b, 0.5) and b = 12.5",
            {"decimal": ","},
        ),
        ('"1,250",0 "12,5",0', "replace(a, ',', '.') < 2", {"decimal": ","}),
        ("2.0,0 3,0", "cast(a as int) = 2 and concat('x', a + 1) = 'x3'", {}),
        ("2026-02-01T09:00,0 2026-01-15T10:00,0", "a >= '2026-02'", {}),
        ("01/02/2026,0 15/01/2026,0", "to_date(a, 'd/M/yyyy') >= '2026-02-01'", {}),
    ],
)
def test_text_is_an_exact_number_however_it_is_nested(scan_input, write_file, engine, rows, where, settings):
    write_file("a.csv", "order,sku,a,b\n" + "".join(f"{n},tea,{row}\n" for n, row in enumerate(rows.split())))
    where = where if engine.name == "embedded" else f"({where}) and hash(1) is not null"
    assert list(scan_input(where=where, **settings).baskets) == ["0"]


@parametrize_engines("embedded", slow=["spark"])
@pytest.mark.parametrize(
    ("row", "where", "reason", "hint_name"),
    [
        ("15/01/2026,0", "a >= '01/02/2026'", "misleading_text_order", "parse_date"),
        ("15/01/2026,0", "a >= '2026-02-01'", "misleading_text_order", "parse_date"),
        ("15/01/2026,0", "a >= date '2026-02-01'", "not_a_date", "parse_date"),
        ("2026/01/15,0", "a <= '2026-02-01'", "misleading_text_order", "parse_date"),
        ("15.01.2026,01.02.2026", "a > b", "misleading_text_order", "parse_date"),
        ("15-Jan-2026,01-Feb-2026", "greatest(a, b) = a", "misleading_text_order", "parse_date"),
        ("9:05,10:00", "a > b", "misleading_text_order", "parse_time"),
        ("21/01/2026,0", "a < '2026-02-01'", "misleading_text_order", "parse_date"),
        ("15/01,0", "a >= '01/02'", "misleading_text_order", "parse_date"),
        ('"12,50","9,50"', "a > b", "misleading_text_order", "set_decimal_separator"),
        ('"12,50",0', "a > 0", "not_a_number", "set_decimal_separator"),
        ('"1,250",0', "a * 2 > 0", "not_a_number", "set_decimal_separator"),
        ("$12.50,$9.50", "a > b", "misleading_text_order", "remove_symbol"),
        ("12D,0", "a = 12", "not_a_number", "quote_or_try_cast"),
    ],
)
def test_text_that_would_be_misread_stops_the_job(
    scan_input, write_file, engine, row, where, reason, hint_name
):
    write_file("a.csv", f"order,sku,a,b\n1,tea,{row}\n")
    where = where if engine.name == "embedded" else f"({where}) and hash(1) is not null"
    if reason == "not_a_date" and engine.name != "embedded":
        reason = "invalid_cast"  # Spark casts the text itself, and has one reason for all target types
    with raises_error(ErrorCode.SQL_EVALUATION_FAILED, InputError, reason=reason, hint_name=hint_name):
        scan_input(where=where)


@parametrize_engines("embedded", "spark")
def test_a_function_that_picks_an_argument_returns_text_unchanged(scan_input, engine):
    ids = ["202601300000000001", "202601300000000002"]
    lines = build_frame(
        engine,
        list(zip(ids, ["007", "7"], strict=True)),
        columns=dict.fromkeys(("order", "sku"), pa.string()),
    )
    for picking in ("nullif({}, 0)", "cast(coalesce({}, 0) as string)", "greatest({}, 0)"):
        actual = scan_input(
            lines, basket={"expr": picking.format("`order`")}, item={"expr": picking.format("sku")}
        )
        assert actual.baskets == {ids[0]: {"007"}, ids[1]: {"7"}}


@parametrize_engines("spark")
def test_text_that_only_spark_computes_is_ordered_as_numbers_too(scan_input, write_file):
    write_file("a.csv", "order,sku,a,b\n1,tea,x10,x9\n2,tea,x9,x10\n")
    digits = "regexp_extract({}, '([0-9]+)', 1)"
    assert list(
        scan_input(where=f"{digits.format('a')} > {digits.format('b')} and 7 div `order` = 7").baskets
    ) == ["1"]


@parametrize_engines("spark")
def test_sql_text_in_lambda_or_rounding_function_is_numeric(scan_input, write_file):
    write_file(
        "a.csv", "order,sku,a,b\n202601300000000001,13,10,0.85\n202601300000000002,23,10,0.85\n3,4,9,10\n"
    )
    where = "exists(array(a), v -> v > b) and exists(array(b), v -> trim(v) > 0 and v < 1)"
    actual = scan_input(where=where, basket={"expr": "floor(`order`)"}, item={"expr": "zeroifnull(sku) % 10"})
    assert actual.baskets == {202601300000000001: {3}, 202601300000000002: {3}}


@parametrize_engines("spark")
def test_spark_still_skips_partitions_though_null_conditions_are_counted(
    scan_input, write_file, spark, tmp_path
):
    write_file("dt=2026-01-01/year=2026/a.parquet", b"not Parquet")
    write_file("dt=2026-01-30/year=2025/a.parquet", b"not Parquet")
    write_file(
        "dt=2026-01-30/year=2026/a.parquet", {"order": [1, 2], "sku": ["tea", None], "q": ["1", "n/a"]}
    )
    columns = (
        "(order long, sku string, q string, dt string, year string) USING parquet PARTITIONED BY (dt, year)"
    )
    spark.sql(f"CREATE TABLE pruned {columns} LOCATION '{tmp_path}/log'")
    spark.catalog.recoverPartitions("pruned")
    try:
        actual = scan_input(
            table="pruned", where="sku = 'tea' and dt >= '2026-01-15' and year = 2026 and q > 0"
        )
    finally:
        spark.sql("DROP TABLE pruned")
    assert actual.baskets == {1: {"tea"}}
    assert extract_numbers(actual.notes[0]) == ["1"]


@pytest.mark.parametrize("largest", [3, 10**5, 10**8])
def test_products_and_quotients_are_those_of_pythons_decimals(scan_input, write_file, largest):
    rng, last = random.Random(largest), Decimal("1e-12")
    pairs = [
        [Decimal(rng.randint(-largest * 999, largest * 999) or 1) / 1000 for _ in "ab"] for _ in range(300)
    ]
    write_file("a.csv", "order,a,b\n0,,0\n" + "".join(f"{n},{a},{b}\n" for n, (a, b) in enumerate(pairs, 1)))
    for sign, compute in (("*", operator.mul), ("/", operator.truediv), ("%", operator.mod)):
        with localcontext(Context(60, ROUND_HALF_UP)):
            expected = [compute(a, b).quantize(last) for a, b in pairs]
        actual = scan_input(item="order", basket={"expr": f"a {sign} b"})
        assert [line["key_0"] for line in actual.lines] == [None, *expected]


def test_a_condition_may_be_very_long(scan_input, write_file):
    write_file("a.csv", "order,sku\n5,tea\n9000,tea\n")
    for where in (" or ".join(f"order = {n}" for n in range(1200)), f"order in {tuple(range(5000))}"):
        assert list(scan_input(where=where).baskets) == ["5"]


def test_an_earlier_condition_guards_a_later_one(scan_input, write_file):
    write_file("a.csv", PRICES)
    assert list(scan_input(where="order not like 'C%' and order > 3").baskets) == ["4"]
    assert list(scan_input(where="case when order like 'C%' then false else order = 2 end").baskets) == ["2"]


def test_partitions_that_a_condition_rules_out_are_never_opened(scan_input, write_file):
    for store, text in ((1, "1,a"), (2, "2,b,c,d,e"), (3, "3,c")):
        write_file(f"store={store}/a.csv", f"order,sku\n{text}\n")
    assert sorted(scan_input(where="sku != 'c' and store != 2").baskets) == ["1"]
    assert scan_input(where="store > 9").baskets == {}


@parametrize_engines("spark", slow=["connect"])
def test_sql_that_only_spark_knows_still_reads_text_as_numbers(scan_input, write_file):
    write_file("a.csv", PRICES + "6,it's,2,1\n")
    where = r"greatest(`Unit Price`, 0) > 0.5 and regexp_extract(qty, '(\\d+)', 1) > 0.5 and sku != 'it\'s'"
    assert scan_input(where=where, item={"expr": "trim(both 'x' from initcap(sku))"}).baskets == {
        "1": {"A"},
        "C5": {"E"},
    }
    with raises_error(
        ErrorCode.SQL_EVALUATION_FAILED,
        InputError,
        setting="input.where",
        reason="not_a_number",
        values=["C5"],
    ) as raised:
        scan_input(where="order > 2 and hash(1) != 0")
    assert "order > 2 and hash(1) != 0" in raised.value.message


def test_two_text_columns_are_ordered_as_numbers_where_both_are_numbers(scan_input, write_file):
    write_file("a.csv", "order,sku,sold,returned\n1,a,10,9\n2,a,9,10\n3,a,b,a\n")
    assert sorted(scan_input(where="sku = 'z' or sold > returned").baskets) == ["1", "3"]


def test_text_in_typed_data_compares_as_a_number_too(scan_input, write_file):
    write_file("a.parquet", {"order": [1, 2], "sku": ["a", "b"], "price": ["0.85", None]})
    assert list(scan_input(where="coalesce(price, 0) > 0").baskets) == [1]


def test_long_ids_compare_exactly(scan_input, write_file):
    write_file("a.csv", "order,sku\n9007199254740993,a\n9007199254740992,b\n")
    assert list(scan_input(where="order = 9007199254740993").baskets) == ["9007199254740993"]


def test_text_that_is_not_a_number_stops_the_run_instead_of_dropping_out(scan_input, write_file):
    write_file("a.csv", PRICES)
    with raises_error(
        ErrorCode.SQL_EVALUATION_FAILED,
        InputError,
        setting="input.where",
        reason="not_a_number",
        values=["C5"],
    ) as raised:
        scan_input(where="order > 2")
    assert "order > 2" in raised.value.message


@pytest.mark.parametrize(
    ("settings", "code", "fields"),
    [
        ({"where": "qty >"}, ErrorCode.INVALID_SQL, {"setting": "input.where", "value": "qty >"}),
        (
            {"where": "quantity > 0"},
            ErrorCode.INVALID_SQL,
            {"value": "quantity > 0", "available_columns": ["order", "sku", "Unit Price", "qty"]},
        ),
        ({"where": "length(sku)"}, ErrorCode.INVALID_SQL, {"value": "length(sku)"}),
        ({"where": "rand() < 0.5"}, ErrorCode.NONDETERMINISTIC_SQL, {"setting": "input.where"}),
        (
            {"basket": {"expr": "uuid()"}},
            ErrorCode.NONDETERMINISTIC_SQL,
            {"setting": "input.basket", "value": "uuid()"},
        ),
    ],
)
@parametrize_engines("embedded", "spark")
def test_bad_sql_is_refused_before_any_job(scan_input, write_file, settings, code, fields):
    write_file("a.csv", PRICES)
    with raises_error(code, InputError, **fields) as raised:
        scan_input(**settings)
    if "available_columns" in fields:
        assert "`quantity`" in raised.value.message  # the column that cannot be resolved


def test_expressions_make_keys_segments_and_items(scan_input, write_file):
    write_file("store=7/a.csv", 'id,skus\nx-1,"tea, Milk,"\nx-2,\n')
    actual = scan_input(
        layout="baskets",
        basket={"expr": "substr(id, 3)"},
        item={"expr": "split(lower(skus), ',')"},
        segment_by={"expr": "store + 1 as next_store"},
    )
    assert actual.baskets == {(8, "1"): {"tea", "milk"}}
    assert (actual.dataset.segment_schema, actual.dataset.key_schema.names) == (
        pa.schema({"next_store": pa.int32()}),
        ["basket"],
    )


@parametrize_engines("embedded", "spark")
def test_a_dataframe_keeps_empty_baskets_and_drops_null_ones(scan_input, engine):
    baskets = build_frame(
        engine, [([1, 2],), ([],), (None,), ([1, 2],)], columns={"skus": pa.list_(pa.int32())}
    )
    actual = scan_input(baskets, layout="baskets", item="SKUS")
    assert sorted(map(sorted, actual.baskets.values())) == [[], [1, 2], [1, 2]]


@parametrize_engines("spark")
def test_what_is_no_value_of_a_row_is_refused(scan_input, write_file):
    write_file("a.csv", PRICES)
    with raises_error(ErrorCode.INVALID_SQL, InputError, value="count(*) > 1"):
        scan_input(where="count(*) > 1")
