"""Closed and maximal itemsets without a ``rules`` section: reference counts, limits and published runs."""

import fim
import pytest

import armspark
from armspark import ConfigError, ErrorCode, LimitError
from armspark.mining import condensed
from tests.support.engines import every_engine_in_ci
from tests.support.errors import raises_error
from tests.support.mining import mine_counts, write_config

# Each basket omits a different one of 300 items. There are about 2**299 itemsets in two or more, 4 closed.
LARGE_BASKETS = [[f"p{number:03}" for number in range(300) if number != omitted] for omitted in (0, 1, 2)]

FIMI_INPUT = {"layout": "baskets"}
ONLINE_RETAIL_INPUT = {
    "basket": "InvoiceNo",
    "item": "StockCode",
    "where": "Quantity > 0 AND InvoiceNo NOT LIKE 'C%'",
    "window": {"column": "InvoiceDate", "from": "2011-11-12"},
}
KEEP_MODES = ["all", "closed", "maximal"]


@pytest.fixture
def mine_without_rules(run_command, tmp_path, monkeypatch):
    """A function that runs ``armspark mine conf.yaml`` in the working directory, with no rules section."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text("a,b\n" * 2 + "a,c\n" * 3 + "a\n" + "c\n" * 2)

    def run_mine_command(keep):
        config = {
            "input": {"path": "log.csv", "layout": "baskets"},
            "itemsets": {"min_count": 2, "keep": keep},
            "output": {"path": "out"},
            "recommend": {"output": "recommendations"},
            "evaluate": {"output": "scores"},
        }
        write_config(tmp_path, config)
        return run_command("mine", "conf.yaml")

    return run_mine_command


@pytest.fixture
def pair_log_path(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("a,b\n" * 2)
    return path


@pytest.mark.parametrize(
    ("path", "input_settings", "min_count", "closed_count", "maximal_count"),
    [
        ("fimi/mushroom.dat.gz", FIMI_INPUT, 1, 238_709, 8_124),
        ("fimi/connect.dat.gz", FIMI_INPUT, 20_000, 474_297, 11_166),
        ("fimi/chess.dat.gz", FIMI_INPUT, 1_000, 4_445_373, 114_382),
        ("fimi/retail.dat.gz", FIMI_INPUT, 2, 2_109_005, 981_952),
        ("online-retail/by-day", ONLINE_RETAIL_INPUT, 25, 140_708, 55_241),
    ],
)
def test_mine_condensed_public_data_matches_pyfim_counts(
    public_data, path, input_settings, min_count, closed_count, maximal_count
):
    def count_itemsets(keep):
        result = armspark.mine(public_data / path, min_count=min_count, keep=keep, **input_settings)
        return result.itemsets.num_rows

    assert count_itemsets("closed") == closed_count
    assert count_itemsets("maximal") == maximal_count


@pytest.mark.parametrize(("keep", "pyfim_target"), [("closed", "c"), ("maximal", "m")])
def test_mine_condensed_sparse_log_equals_pyfim_itemsets(public_data, keep, pyfim_target):
    path = public_data / "groceries" / "groceries.csv"
    baskets = [[item.strip() for item in line.split(",")] for line in path.read_text().splitlines()]

    rows = armspark.mine(path, layout="baskets", min_count=4, keep=keep).itemsets.to_pylist()

    pyfim_itemsets = fim.eclat(baskets, target=pyfim_target, supp=-4, report="a")
    expected = sorted((sorted(items), count) for items, count in pyfim_itemsets)
    assert sorted((row["items"], row["freq"]) for row in rows) == expected


@every_engine_in_ci
def test_max_itemsets_keep_closed_counts_only_closed_itemsets(engine):
    itemsets, _ = mine_counts(engine, LARGE_BASKETS, min_count=2, keep="closed", max_itemsets=4, chunks=2)

    sizes_and_counts = sorted((len(items), count) for items, count in itemsets)
    assert sizes_and_counts == [(297, 3), (298, 2), (298, 2), (298, 2)]


@every_engine_in_ci
def test_max_itemsets_too_many_closed_itemsets_suggests_maximal(engine):
    with raises_error(ErrorCode.TOO_MANY_ITEMSETS, LimitError, count=4, limit=3) as exception_info:
        mine_counts(engine, LARGE_BASKETS, min_count=2, keep="closed", max_itemsets=3)

    error = exception_info.value
    assert "closed" in error.message
    assert "itemsets.keep" in error.hint
    assert "maximal" in error.hint


def test_mine_closed_itemsets_over_memory_budget_raises_limit_error(engine, monkeypatch):
    monkeypatch.setattr(condensed, "get_memory_budget_bytes", lambda: 2000)

    with raises_error(ErrorCode.TOO_MANY_ITEMSETS, LimitError, count=4) as exception_info:
        mine_counts(engine, LARGE_BASKETS, min_count=2, keep="closed")

    error = exception_info.value
    assert error.fields["limit"] < 4
    assert "GiB" in error.message
    assert "limits.max_itemsets" not in str(error)


@pytest.mark.parametrize(("settings", "is_suggested"), [({}, True), ({"customer": "basket"}, False)])
def test_limit_error_with_rules_suggests_condensed_search_only_if_supported(engine, settings, is_suggested):
    with raises_error(ErrorCode.TOO_MANY_ITEMSETS, LimitError, limit=99) as exception_info:
        mine_counts(
            engine, LARGE_BASKETS, min_count=2, min_confidence=0.5, keep="closed", max_itemsets=99, **settings
        )

    hint = exception_info.value.hint
    assert ("itemsets.keep" in hint) == is_suggested
    assert ("rules" in hint) == is_suggested


def test_limit_error_unsupported_condensed_search_names_conflicting_setting(engine):
    with raises_error(ErrorCode.TOO_MANY_ITEMSETS, LimitError, limit=99) as exception_info:
        mine_counts(engine, LARGE_BASKETS, min_count=2, keep="closed", max_itemsets=99, customer="basket")

    assert "input.customer" in exception_info.value.hint


@pytest.mark.parametrize(("keep", "itemset_count"), [("all", 5), ("closed", 4), ("maximal", 2)])
def test_mine_command_no_rules_section_publishes_empty_rules_table(mine_without_rules, keep, itemset_count):
    result = mine_without_rules(keep)

    assert f"8 baskets, {itemset_count} itemsets, 0 rules" in result.out
    rules = armspark.load("out").rules
    assert rules.num_rows == 0
    assert rules.column_names[:2] == ["antecedent", "consequent"]


@pytest.mark.parametrize("keep", KEEP_MODES)
def test_reading_commands_run_without_rules_succeed(mine_without_rules, run_command, keep):
    mine_without_rules(keep)

    assert "a + c" in run_command("show", "out").out
    run_command("report", "out", "--to", "a.html")
    run_command("diff", "out", "out")
    run_command("evaluate", "conf.yaml")
    run_command("export", "out", "--to", "a.csv")


@pytest.mark.parametrize("keep", KEEP_MODES)
def test_recommend_command_run_without_rules_prints_note(mine_without_rules, run_command, keep):
    mine_without_rules(keep)

    result = run_command("recommend", "conf.yaml")

    (note,) = armspark.load("recommendations").manifest["notes"]
    assert "rules" in note
    assert "min_confidence" not in note  # a lower threshold is suggested only if the run had one
    assert note in result.out


@pytest.mark.parametrize("keep", KEEP_MODES)
def test_rules_command_no_rules_section_reports_missing_setting(mine_without_rules, run_command, keep):
    mine_without_rules(keep)

    result = run_command("rules", "conf.yaml", expected_status=2)

    assert result.error_code == ErrorCode.MISSING_SETTING
    assert "min_confidence" in result.err


@pytest.mark.parametrize(
    ("keep", "expected_status", "expected_code"),
    [
        ("all", 0, None),
        ("closed", 2, ErrorCode.ALL_ITEMSETS_REQUIRED),
        ("maximal", 2, ErrorCode.ALL_ITEMSETS_REQUIRED),
    ],
)
def test_rules_command_run_without_rules_requires_all_itemsets(
    mine_without_rules, run_command, keep, expected_status, expected_code
):
    mine_without_rules(keep)

    result = run_command(
        "rules", "conf.yaml", "--set", "rules.min_confidence=1", expected_status=expected_status
    )

    assert result.error_code == expected_code


def test_with_rules_all_itemsets_derives_rules(pair_log_path):
    result = armspark.mine(pair_log_path, layout="baskets", min_count=2, keep="all")

    assert result.rules.num_rows == 0
    assert result.with_rules(min_confidence=1).rules.num_rows == 2


def test_with_rules_closed_itemsets_raises_config_error(pair_log_path):
    result = armspark.mine(pair_log_path, layout="baskets", min_count=2, keep="closed")

    with raises_error(ErrorCode.ALL_ITEMSETS_REQUIRED, ConfigError, setting="itemsets.keep", value="closed"):
        result.with_rules(min_confidence=1)


def test_result_repr_closed_itemsets_shows_count_and_type(pair_log_path):
    result = armspark.mine(pair_log_path, layout="baskets", min_count=2, keep="closed")

    assert "1 closed itemset " in repr(result)
