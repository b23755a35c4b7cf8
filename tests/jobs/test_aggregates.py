"""Customers, values, trends, levels and substitutes, through the jobs and the commands that read runs."""

import csv
import datetime
import json
import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import armspark
from armspark import ErrorCode
from tests.cli.output import find_line
from tests.mining import aggregates_oracle as oracle
from tests.mining.aggregates_data import (
    AGGREGATE_SETTINGS,
    CATALOGUE,
    LOG_COLUMNS,
    assert_rows_equal,
    build_group_lookup,
    build_level_groups,
    build_log_frame,
    generate_lines,
    get_segment_columns,
)
from tests.support.engines import every_engine_in_ci
from tests.support.errors import raises_error
from tests.support.manual import REPOSITORY_ROOT, read_code_blocks, run_shell
from tests.support.mining import run_job, write_config


@pytest.fixture
def write_job(tmp_path, monkeypatch):
    """A function that writes ``lines`` as a log, the catalogue, and job.yaml, in the working directory.

    Each keyword is merged into the section of its name. None removes that section.
    """
    monkeypatch.chdir(tmp_path)

    def write_files(lines, **changes):
        log_path = tmp_path / "log.parquet"
        catalogue_path = tmp_path / "products.parquet"
        pq.write_table(pa.Table.from_pylist(lines, pa.schema(LOG_COLUMNS)), log_path)
        pq.write_table(CATALOGUE, catalogue_path)
        config = {
            "input": {"path": str(log_path), "basket": "basket", "item": "item", **AGGREGATE_SETTINGS},
            "catalogue": {"path": str(catalogue_path), "item": "sku"},
            "itemsets": {"min_count": 4},
            "rules": {"min_confidence": 0.5},
            "output": {"path": str(tmp_path / "out")},
        }
        for name, section in changes.items():
            if section is None:
                del config[name]
            else:
                config[name] = config.get(name, {}) | section
        write_config(tmp_path, config, "job.yaml")

    return write_files


def build_baskets(items, count=1, *, customer=None, month=1):
    """Return ``count`` equal baskets of the one-letter ``items``, for ``build_lines``."""
    return [{"items": items, "customer": customer, "day": datetime.date(2026, month, 5)}] * count


def build_lines(*basket_lists):
    """Return the lines of the results of ``build_baskets``. Each has the value 2."""
    baskets = [basket for basket_list in basket_lists for basket in basket_list]
    return [
        {
            "store": "s0",
            "basket": key,
            "item": item,
            "customer": basket["customer"],
            "value": 2.0,
            "day": basket["day"],
        }
        for key, basket in enumerate(baskets)
        for item in basket["items"]
    ]


def read_json_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def extract_numbers(text):
    return re.findall(r"\d+(?:\.\d+)?", text)


# mine and rules


@every_engine_in_ci
@pytest.mark.parametrize("store_count", [1, 3])
def test_rules_job_without_log_restores_all_aggregates(write_job, run_command, store_count):
    lines = generate_lines(1, store_count)
    if store_count > 1:  # add a segment without frequent items
        lines.append(generate_lines(1)[0] | {"store": "tiny", "basket": -1})
    groups_by_item = build_level_groups("type")
    expected_itemsets = {}
    expected_rules = {}
    expected_trend = {}
    for store, baskets in oracle.assemble_baskets(lines, groups_by_item).items():
        itemsets = oracle.count_itemsets(baskets, 4, groups_by_item=groups_by_item)
        expected_itemsets[store] = itemsets
        expected_rules[store] = {
            (antecedent, consequent): rule
            for (antecedent, consequent), rule in oracle.generate_rules(baskets, itemsets, "0.3").items()
            if all(item.startswith("type=") for item in consequent)
        }
        expected_trend[store] = oracle.compute_trend(baskets, itemsets)
    write_job(lines, input={"segment_by": get_segment_columns(store_count)}, catalogue={"levels": "type"})
    run_command("mine", "job.yaml")
    Path("log.parquet").unlink()
    arguments = ["rules", "job.yaml", "--set", "rules.min_confidence=0.3", "rules.consequent.level=type"]

    run_command(*arguments)
    result = run_command(*arguments)  # reads the run that the first one wrote

    run = armspark.load("out")
    assert "excess_value" in result.out  # the measure that ranks the summary
    assert "itemsets_from" in run.manifest
    assert_rows_equal(run.itemsets, ["items"], expected_itemsets)
    assert_rows_equal(run.rules, ["antecedent", "consequent"], expected_rules)
    assert_rows_equal(run.trend, ["items", "period"], expected_trend)


@pytest.mark.parametrize(
    ("override", "suggested_setting"),
    [("itemsets.min_count=1000", "min_count"), ("itemsets.min_customers=50", "min_customers")],
)
@pytest.mark.parametrize("segment_by", ["[]", "[store]"])
def test_mine_and_rules_nothing_frequent_publish_empty_tables(
    write_job, run_command, override, suggested_setting, segment_by
):
    write_job(generate_lines(0))
    arguments = ["job.yaml", "--set", override, f"input.segment_by={segment_by}"]

    mine_result = run_command("mine", *arguments)
    run_command("rules", *arguments)

    notes = re.findall(r"^Note: (.*)", mine_result.out, re.MULTILINE)
    assert any(suggested_setting in note for note in notes)
    run = armspark.load("out")
    assert (len(run.itemsets), len(run.trend)) == (0, 0)
    assert run.rules.column_names[-1] == "excess_value"


def test_mine_top_rule_of_one_customer_suggests_min_customers(write_job, run_command):
    shared_baskets = [build_baskets("ab", customer=f"c{index}") for index in range(12)]
    write_job(build_lines(build_baskets("ef", 12, customer="repeat buyer"), *shared_baskets))

    result = run_command("mine", "job.yaml")

    note = find_line(result.out, "itemsets.min_customers: 10")
    assert extract_numbers(note)[:2] == ["10", "1"]  # the customer threshold, and the rules below it

    filtered_result = run_command("mine", "job.yaml", "--set", "itemsets.min_customers=10")

    assert "customers:" not in filtered_result.out
    assert armspark.load("out").manifest["rules"] == 2


def test_mine_trend_limit_applies_after_min_customers(write_job, run_command):
    monthly_baskets = [build_baskets("d", customer=f"c{month}", month=month) for month in range(1, 5)]
    write_job(build_lines(build_baskets("abc", 4, customer="repeat buyer"), *monthly_baskets))

    run_command("mine", "job.yaml", "--set", "itemsets.min_customers=4", "limits.max_itemsets=8")

    assert armspark.load("out").trend["freq"].to_pylist() == [1, 1, 1, 1]


# show, export and diff


@pytest.fixture
def trend_run(write_job, run_command):
    """A run in ``out`` of the maximal itemsets, among which a + b has no basket in February."""
    lines = build_lines(
        build_baskets("ab", 3, month=1),
        build_baskets("a", month=1),
        build_baskets("c", 2, month=2),
        build_baskets("ab", month=4),
        build_baskets("c", month=4),
    )
    write_job(lines)
    run_command("mine", "job.yaml", "--set", "itemsets.keep=maximal")


@pytest.mark.usefixtures("trend_run")
def test_show_trend_includes_periods_with_zero_count(run_command):
    output_lines = run_command("show", "out", "--trend", "--antecedent", "a").out.splitlines()

    assert output_lines[3] == "a → b"
    assert [line.split() for line in output_lines[6:9]] == [
        ["2026-01-01", "4", "3", "75.0%", "1.00"],
        ["2026-02-01", "2", "0", "-", "-"],
        ["2026-04-01", "2", "1", "100.0%", "2.00"],
    ]


@pytest.mark.usefixtures("trend_run")
def test_show_trend_of_itemsets_prints_support(run_command):
    assert "50%" in run_command("show", "out", "--trend", "--itemsets").out


@pytest.mark.usefixtures("trend_run")
def test_export_trend_includes_periods_with_zero_count(run_command):
    run_command("export", "out", "--trend", "--item", "a", "--item", "b", "--to", "trend.jsonl")

    assert [row["freq"] for row in read_json_lines("trend.jsonl")] == [3, 0, 1]


def test_diff_with_customers_ignores_repeated_purchases_of_one_customer(write_job, run_command):
    old_baskets = [
        build_baskets(items, customer=f"{items}{index}")
        for items in ("ab", "a", "cd", "c")
        for index in range(100)
    ]
    new_baskets = [build_baskets("ab", 500, customer="repeat buyer")]
    new_baskets += [build_baskets("cd", 2, customer=f"new{index}") for index in range(500)]
    for name, baskets in {"before": old_baskets, "after": old_baskets + new_baskets}.items():
        write_job(build_lines(*baskets))
        run_command("mine", "job.yaml", "--set", f"output.path={name}")
        run_command("mine", "job.yaml", "--set", f"output.path=anonymous-{name}", "input.customer=")

    by_customer = run_command("diff", "before", "after", "--to", "moves.csv").out
    by_basket = run_command("diff", "anonymous-before", "anonymous-after").out
    mixed = run_command("diff", "anonymous-before", "after").out

    # The heading of the moved rules has alpha, the number of compared rules and the number of moved ones.
    customer_heading = find_line(by_customer, "alpha")
    assert "customer" in customer_heading
    assert extract_numbers(customer_heading) == ["0.05", "4", "1"]
    assert "50.0% (100/200)  85.7% (600/700)   +35.7" in by_customer
    (move,) = csv.DictReader(Path("moves.csv").read_text("utf-8-sig").splitlines())
    assert (move["antecedent"], move["freq_b"], move["customers_b"]) == ('["c"]', "1100", "600")
    basket_heading = find_line(by_basket, "alpha")
    assert extract_numbers(basket_heading) == ["0.05", "4", "2"]
    # If only one run has customers, the test is by basket, and a warning says so.
    assert find_line(mixed, "alpha") == basket_heading
    assert any("customers" in line and "basket" in line for line in mixed.splitlines())


# recommend and evaluate


def test_recommend_by_value_needs_no_value_column_in_input(write_job, run_command):
    lines = build_lines(build_baskets("ab", 6), build_baskets("ac", 4), build_baskets("de", 9))
    write_job([line | {"value": 100.0} if line["item"] == "c" else line for line in lines])
    Path("carts.csv").write_text("basket,item\n1,a\n")
    overrides = ["rules.min_confidence=0", "recommend={input: {path: carts.csv}, by: value, output: lists}"]
    run_command("mine", "job.yaml", "--set", *overrides)

    run_command("recommend", "job.yaml", "--set", *overrides)

    recommendations = pq.read_table("lists/latest/recommendations").sort_by("rank")
    assert recommendations["item"].to_pylist() == ["c", "b"]
    assert recommendations["score"].to_pylist() == [408, 24]


@pytest.fixture
def run_with_levels(write_job, run_command):
    """A run in ``out`` with the level ``type``, whose job.yaml also configures recommend and evaluate."""
    write_job(
        build_lines(build_baskets("ad", 3), build_baskets("bd", 3), build_baskets("f", 7)),
        catalogue={"levels": "type"},
        recommend={"input": {"path": "carts.csv"}, "fill": "bestsellers", "output": "lists"},
        evaluate={"output": "scores"},
    )
    Path("carts.csv").write_text("basket,item\n1,c\n")
    run_command("mine", "job.yaml")


@pytest.mark.usefixtures("run_with_levels")
def test_recommend_run_with_levels_matches_groups_and_fills_with_products(run_command):
    run_command("recommend", "job.yaml")

    assert pq.read_table("lists/latest/recommendations")["item"].to_pylist() == ["d", "type=y", "f"]


@pytest.mark.usefixtures("run_with_levels")
def test_recommend_run_with_levels_without_catalogue_raises_settings_mismatch(engine):
    with raises_error(ErrorCode.RUN_SETTINGS_MISMATCH, setting="catalogue.levels") as exception_info:
        run_job(engine, "job.yaml", "catalogue=", job="recommend")

    assert "catalogue.levels: [type]" in exception_info.value.hint


@pytest.mark.usefixtures("run_with_levels")
def test_evaluate_run_with_levels_raises_conflicting_settings(engine):
    with raises_error(ErrorCode.CONFLICTING_SETTINGS, setting="catalogue.levels", value=["type"]):
        run_job(engine, "job.yaml", job="evaluate")


def test_evaluate_attributes_layout_ignores_customer_and_period_columns(write_job, run_command):
    input_changes = {"path": "attributes.csv", "layout": "attributes", "item": None, "value": None}
    write_job([], input=input_changes, evaluate={"output": "scores"})
    rows = [f"{basket},c,2026-01-01,red,slim\n" for basket in range(5)]
    Path("attributes.csv").write_text("basket,customer,day,hue,cut\n" + "".join(rows))
    run_command("mine", "job.yaml")

    result = run_command("evaluate", "job.yaml")

    assert armspark.load("scores").manifest["trials"] == 10  # 2 attributes in each of 5 baskets
    assert extract_numbers(result.out)[0] == "10"


# substitutes

SUBSTITUTES_THRESHOLDS = {"min_expected": 2, "max_ratio": 1, "min_customers": 2}


@pytest.fixture
def substitutes_lines():
    return generate_lines(4, store_count=2, basket_count=150)


@pytest.fixture
def expected_substitutes(substitutes_lines):
    """The oracle's pairs within each type, by store."""
    return {
        store: oracle.find_substitutes(baskets, build_group_lookup("type"), **SUBSTITUTES_THRESHOLDS)
        for store, baskets in oracle.assemble_baskets(substitutes_lines).items()
    }


@every_engine_in_ci
def test_substitutes_job_without_mining_sections_publishes_readable_run(
    write_job, run_command, substitutes_lines, expected_substitutes
):
    write_job(
        substitutes_lines,
        input={"segment_by": "store"},
        substitutes={"within": "type", "output": "subs", **SUBSTITUTES_THRESHOLDS},
        itemsets=None,
        rules=None,
        output=None,
    )
    pair_count = sum(map(len, expected_substitutes.values()))
    assert pair_count > 1
    store_pairs = expected_substitutes["s1"]
    best_pair = min(store_pairs, key=lambda pair: store_pairs[pair]["ratio"])

    run_command("check", "job.yaml")
    job_result = run_command("substitutes", "job.yaml")
    show_result = run_command("show", "subs", "--segment", "s1", "--limit", "1")
    run_command("export", "subs", "--to", "subs.jsonl")

    assert_rows_equal(armspark.load("subs").substitutes, ["items"], expected_substitutes)
    assert f"150 baskets, {pair_count} pairs" in job_result.out
    assert " + ".join(best_pair) in show_result.out
    assert len(read_json_lines("subs.jsonl")) == pair_count


@every_engine_in_ci
def test_substitutes_pandas_catalogue_matches_oracle_and_warns_of_unmapped_items(
    engine, substitutes_lines, expected_substitutes
):
    with pytest.warns(UserWarning, match=r"\btype\b.*\b1\b"):  # 1 item, g, has no type
        pairs = armspark.substitutes(
            build_log_frame(engine, substitutes_lines),
            basket="basket",
            item="item",
            customer="customer",
            segment_by="store",
            catalogue=CATALOGUE.drop_columns("brand").to_pandas(),
            within="type",
            **SUBSTITUTES_THRESHOLDS,
        )

    assert_rows_equal(pairs, ["items"], expected_substitutes)


def test_substitutes_expected_count_of_one_large_customer_equals_threshold_exactly():
    """7,000 * 30 / 21,000 is 10, the default of ``min_expected``."""
    items = ["a"] * 7000 + ["b"] * 30 + ["f"] * 13_970
    lines = pd.DataFrame({"basket": range(21_000), "item": items, "card": 1})

    pairs = armspark.substitutes(
        lines,
        basket="basket",
        item="item",
        customer="card",
        catalogue=CATALOGUE,
        within="type",
        min_customers=1,
    )

    assert pairs["expected"].tolist() == [10]


def test_substitutes_expected_count_summed_from_thirds_equals_threshold_exactly():
    """Each of 30 customers adds 1/3, which gives 10, the default of ``min_expected``."""
    rows = [(3 * card + index, item, card) for card in range(30) for index, item in enumerate("abg")]
    lines = pd.DataFrame(rows, columns=["basket", "item", "card"])
    catalogue = {"path": CATALOGUE, "item": "sku"}

    pairs = armspark.substitutes(
        lines, basket="basket", item="item", customer="card", catalogue=catalogue, within="type", exclude="g"
    )

    assert pairs.drop(columns="items").values.tolist() == [["x", 0, 10.0, 0.0, 30]]


# Invalid settings


def create_error_case(job, overrides, code, *, mentions=(), status=2, **fields):
    """Return a case whose error has ``code`` and ``fields``, and has each of ``mentions`` in its text."""
    return pytest.param(job, overrides, code, fields, mentions, status, id=" ".join([job, *overrides]))


ERROR_CASES = [
    create_error_case(
        "mine",
        ["input.customer=", "itemsets.min_customers=2"],
        ErrorCode.MISSING_SETTING,
        setting="input.customer",
        required_by="itemsets.min_customers",
    ),
    create_error_case(
        "mine",
        ["input.value=", "rules.top={k: 1, by: excess_value}"],
        ErrorCode.MISSING_SETTING,
        setting="input.value",
        required_by="excess_value",
    ),
    create_error_case(
        "mine",
        ["input.customer=", "rules.max.customers=3"],
        ErrorCode.MISSING_SETTING,
        setting="input.customer",
        required_by="customers",
    ),
    create_error_case(
        "mine",
        ["input.layout=baskets"],
        ErrorCode.CONFLICTING_SETTINGS,
        setting="input",
        mentions=["value", "layout: lines"],
    ),
    create_error_case(
        "mine",
        ["rules.consequent.level=type"],
        ErrorCode.UNKNOWN_LEVEL,
        setting="rules.consequent.level",
        value="type",
        mentions=["catalogue.levels"],
    ),
    create_error_case(
        "mine",
        ["catalogue.levels=type", "rules.antecedent.level=x"],
        ErrorCode.UNKNOWN_LEVEL,
        setting="rules.antecedent.level",
        value="x",
        mentions=["sku, type"],
    ),
    create_error_case(
        "mine",
        ["catalogue.levels=type", "catalogue.level=brand"],
        ErrorCode.CONFLICTING_SETTINGS,
        setting="catalogue",
        mentions=["level ", "levels"],
    ),
    create_error_case(
        "mine",
        ["catalogue.levels=[type, SKU]"],
        ErrorCode.CONFLICTING_SETTINGS,
        setting="catalogue",
        mentions=["levels", "sku"],
    ),
    create_error_case(
        "mine",
        ["catalogue.levels=aisle"],
        ErrorCode.COLUMN_NOT_FOUND,
        setting="catalogue.levels",
        column="aisle",
    ),
    create_error_case(
        "mine", ["input.segment_by={expr: store AS value}"], ErrorCode.RESERVED_COLUMN_NAME, column="value"
    ),
    create_error_case(
        "mine", ["input.segment_by={expr: store AS period}"], ErrorCode.RESERVED_COLUMN_NAME, column="period"
    ),
    create_error_case(
        "mine",
        ["itemsets.max_length=1", "limits.max_itemsets=20"],
        ErrorCode.TREND_TOO_LARGE,
        status=3,
        count=7 * 3,  # itemsets times months
        limit=20,
        mentions=["7 itemsets"],
    ),
    create_error_case(
        "rules",
        ["rules.measures=adjusted_lift"],
        ErrorCode.MEASURE_UNAVAILABLE,
        measure="adjusted_lift",
        mentions=["rules.measures: [adjusted_lift]"],
    ),
    create_error_case(
        "rules",
        ["rules.min.value=1"],
        ErrorCode.MEASURE_UNAVAILABLE,
        measure="value",
        mentions=["input.value"],
    ),
    create_error_case(
        "rules",
        ["catalogue.levels=type", "rules.consequent.level=type"],
        ErrorCode.UNKNOWN_LEVEL,
        value="type",
    ),
    create_error_case(
        "recommend",
        ["catalogue.levels=type", "recommend.output=e"],
        ErrorCode.RUN_SETTINGS_MISMATCH,
        setting="catalogue.levels",
        mentions=["catalogue.levels: []"],
    ),
    create_error_case(
        "substitutes",
        [],
        ErrorCode.MISSING_SETTING,
        setting="substitutes",
        mentions=["substitutes: {within: COLUMN, output: DIRECTORY}"],
    ),
    create_error_case(
        "substitutes",
        ["substitutes={within: type, output: s}", "catalogue="],
        ErrorCode.MISSING_SETTING,
        setting="catalogue",
    ),
    create_error_case(
        "substitutes",
        ["substitutes={within: type, output: s}", "input.customer="],
        ErrorCode.MISSING_SETTING,
        setting="input.customer",
    ),
    create_error_case(
        "substitutes",
        ["substitutes={within: aisle, output: s}"],
        ErrorCode.COLUMN_NOT_FOUND,
        setting="substitutes.within",
        column="aisle",
    ),
    create_error_case(
        "substitutes",
        ["substitutes={within: type, output: out}"],
        ErrorCode.CONFLICTING_SETTINGS,
        settings=["substitutes.output", "output.path"],
    ),
]


@pytest.mark.parametrize(("job", "overrides", "code", "fields", "mentions", "status"), ERROR_CASES)
def test_job_invalid_aggregate_settings_raise_and_publish_nothing(
    engine, write_job, run_command, job, overrides, code, fields, mentions, status
):
    write_job(generate_lines(0))
    run_command("mine", "job.yaml", "--set", "input.value=", "input.period=")
    run_directories = sorted(Path().glob("*/runs/*"))

    result = run_command(job, "job.yaml", "--set", "engine=auto", *overrides, expected_status=status)
    with raises_error(code, **fields) as exception_info:
        run_job(engine, "job.yaml", *overrides, job=job)

    assert result.error_code == code
    for text in mentions:
        assert text in str(exception_info.value)
    assert sorted(Path().glob("*/runs/*")) == run_directories
    # The latest run is still the first one, which has no trend.
    assert run_command("show", "out", "--trend", expected_status=2).error_code == ErrorCode.RUN_TABLE_MISSING


@pytest.mark.slow
def test_manual_aggregates_example_runs(tmp_path):
    script_path = REPOSITORY_ROOT / "scripts/make_log.py"
    run_shell(f"python {script_path} log --groceries --baskets 9000 --households 300", tmp_path)
    (tmp_path / "products.csv").write_text("sku,type\ngin,spirits\ntonic water,mixers\ncola,mixers\n")
    (tmp_path / "shop.yaml").write_text(read_code_blocks("meaning.md", "yaml")[0])

    output = run_shell(read_code_blocks("meaning.md", "sh")[0], tmp_path)

    assert "gin → type=mixers\nPeriod" in output  # a trend's title, and its first column
    assert re.search(r"\b0 pairs", output)
    assert (tmp_path / "substitutes.csv").exists()
