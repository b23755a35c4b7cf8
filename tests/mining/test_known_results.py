"""Logs that are small enough to state the expected itemsets and rules literally."""

import pyarrow as pa
import pytest

from armspark import ErrorCode, InputError, LimitError
from tests.support.engines import every_engine, every_engine_in_ci
from tests.support.errors import raises_error
from tests.support.mining import (
    build_frame,
    collect_counts,
    mine_counts,
    mine_frame,
    parse_baskets,
    to_lines,
    to_rows,
)

# Two identical baskets of 40 items have 2**40 - 1 frequent itemsets.
KIT_BASKETS = [[f"part {number}" for number in range(40)]] * 2


def format_itemsets(itemsets):
    """Format each itemset as its items and its count: ``ab 7``."""
    return ", ".join(f"{''.join(items)} {count}" for items, count in itemsets)


def format_rules(rules):
    """Format each rule as its sides and its confidence: ``a>b 2/3``."""
    return ", ".join(
        f"{''.join(antecedent)}>{''.join(consequent)} {joint_count}/{antecedent_count}"
        for antecedent, consequent, joint_count, antecedent_count in rules
    )


@pytest.mark.parametrize(
    ("baskets_text", "settings", "expected_itemsets", "expected_rules"),
    [
        pytest.param(
            "ab x7, c x93",
            {"min_support": 0.07, "min_confidence": 1},
            "a 7, ab 7, b 7, c 93",
            "a>b 7/7, b>a 7/7",
            id="support_equal_to_threshold",
        ),
        pytest.param(
            "aab, abb, a, c",
            {"min_support": 0.5, "min_confidence": 0.6},
            "a 3, ab 2, b 2",
            "a>b 2/3, b>a 2/2",
            id="repeated_item_counts_once",
        ),
        pytest.param(
            "ab, cd, ef",
            {"min_support": 0.5, "min_confidence": 0.5},
            "",
            "",
            id="no_frequent_items",
        ),
        pytest.param(
            "abc x2, ab, c",
            {"min_support": 0.5, "min_confidence": 1, "max_length": 2},
            "a 3, ab 3, ac 2, b 3, bc 2, c 3",
            "a>b 3/3, b>a 3/3",
            id="max_length",
        ),
        pytest.param(
            "ab x2, a, c x4",
            {"min_count": 2, "min_confidence": 0.6},
            "a 3, ab 2, b 2, c 4",
            "a>b 2/3, b>a 2/2",
            id="min_count",
        ),
        pytest.param(
            "ab x2, ax, x",
            {"min_support": 0.75, "min_confidence": 0, "exclude": ["x"]},
            "a 3",
            "",
            id="exclude_keeps_basket_count",
        ),
        pytest.param(
            "ab, ab, aaab, abc, c",
            {"min_support": 0.75, "min_confidence": 1, "max_basket_size": 2},
            "a 3, ab 3, b 3",
            "a>b 3/3, b>a 3/3",
            id="max_basket_size_counts_distinct_items",
        ),
    ],
)
def test_mine_small_log_returns_expected_counts(
    engine, baskets_text, settings, expected_itemsets, expected_rules
):
    itemsets, rules = mine_counts(engine, parse_baskets(baskets_text), **settings)

    assert format_itemsets(itemsets) == expected_itemsets
    assert format_rules(rules) == expected_rules


@every_engine_in_ci
@pytest.mark.parametrize("partition_count", [1, 2, 20])
def test_mine_any_partition_and_chunk_count_returns_same_counts(engine, partition_count):
    baskets = parse_baskets("ab x4, ac x2, cd x3, bd x3")

    itemsets, rules = mine_counts(
        engine, baskets, partition_count, chunks=partition_count, min_support=0.3, min_confidence=0.6
    )

    assert format_itemsets(itemsets) == "a 6, ab 4, b 7, c 5, d 6"
    assert format_rules(rules) == "a>b 4/6"


@every_engine
def test_mine_list_column_counts_empty_basket_and_skips_null_basket(engine):
    rows = [(["a", "b"],), (["a", "b"],), (["a"],), ([],), (None,)]
    frame = build_frame(engine, rows, columns={"items": pa.list_(pa.string())})

    with mine_frame(
        engine, frame, layout="baskets", item="items", min_support=0.5, min_confidence=1
    ) as result:
        itemset_rows = to_rows(result.itemsets)
        (rule,) = to_rows(result.rules)

    itemsets = sorted((row["items"], row["freq"]) for row in itemset_rows)
    assert result.baskets == 4
    assert format_itemsets(itemsets) == "a 3, ab 2, b 2"
    assert (rule["antecedent"], rule["consequent"]) == (["b"], ["a"])
    assert (rule["freq"], rule["antecedent_freq"], rule["lift"]) == (2, 2, 4 / 3)


@every_engine_in_ci
def test_mine_null_item_is_ignored(engine):
    baskets = [["a", None], ["a", None], ["a", "b"], ["b", None]]

    itemsets, rules = mine_counts(engine, baskets, min_support=0.5, min_confidence=0.5)

    assert format_itemsets(itemsets) == "a 3, b 2"
    assert rules == []


def test_mine_same_frame_twice_returns_independent_results(engine):
    frame = build_frame(engine, to_lines(parse_baskets("ab x3, a x2, c")))

    first_result = mine_frame(engine, frame, min_support=0.5, min_confidence=0.5)
    second_result = mine_frame(engine, frame, min_support=0.5, min_confidence=0.9)

    _, first_rules = collect_counts(first_result)
    _, second_rules = collect_counts(second_result)
    assert format_rules(first_rules) == "a>b 3/5, b>a 3/3"
    assert format_rules(second_rules) == "b>a 3/3"


@every_engine_in_ci
def test_mine_no_baskets_raises_input_error(engine):
    with raises_error(ErrorCode.NO_BASKETS, InputError):
        mine_counts(engine, [], min_support=0.5, min_confidence=0.5)


@every_engine
@pytest.mark.parametrize("chunk_count", [None, 2])
def test_mine_exponential_result_stops_at_max_itemsets(engine, chunk_count):
    with raises_error(ErrorCode.TOO_MANY_ITEMSETS, LimitError, limit=1_000_000) as exception_info:
        mine_counts(
            engine, KIT_BASKETS, min_support=0.5, min_confidence=1, max_itemsets=1_000_000, chunks=chunk_count
        )

    error = exception_info.value
    assert 1_000_000 < error.fields["count"] < 1_000_010
    assert "limits.max_itemsets" in error.message
    assert "itemsets.max_length" in error.hint


def test_max_length_exponential_result_returns_only_pairs(engine):
    itemsets, rules = mine_counts(engine, KIT_BASKETS, min_support=0.5, min_confidence=1, max_length=2)

    assert len(itemsets) == 820
    assert len(rules) == 1560
