"""``armspark.load(...).recommend``, which must return the rows of the recommend job."""

import datetime
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import armspark
from armspark import ConfigError, ErrorCode, InputError
from tests.recommend import brute_force
from tests.support import oracle
from tests.support.errors import raises_error

TRAINING_BASKETS = brute_force.generate_baskets(seed=7, basket_count=60)
NEW_BASKETS = brute_force.generate_baskets(seed=8, basket_count=30, items="abcdefghz")


def read_rows_by_basket(run):
    """Return a list of the job's rows for each of ``NEW_BASKETS``, without the key columns."""
    rows_by_receipt = defaultdict(list)
    for row in armspark.load(run.path).recommendations.sort_by("rank").to_pylist():
        row.pop("store", None)
        receipt = row.pop("receipt")
        rows_by_receipt[receipt].append(row)
    return [rows_by_receipt[receipt] for receipt in range(len(NEW_BASKETS))]


def to_integer_baskets(baskets):
    return [[ord(item) for item in basket] for basket in baskets]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 2, "by": "fisher_p", "exclude": ["a", "b", "c", "d", "e"]},
        {"k": 99, "by": "improvement", "fill": "bestsellers"},
    ],
)
def test_recommend_segmented_labelled_run_returns_rows_of_job(shop, options):
    shop.write_training_log(
        TRAINING_BASKETS, store=lambda receipt, _: receipt % 2, name=lambda _, item: item.upper()
    )
    shop.write_new_log(NEW_BASKETS, store=lambda receipt, _: receipt % 3, name=lambda _, item: item.upper())
    shop.config["input"] |= {"segment_by": "store", "label": "name"}
    shop.config["rules"]["min_confidence"] = 0.5
    shop.config["recommend"] |= options
    run = armspark.load(shop.run_job("mine").path)

    actual = [
        run.recommend(basket, segment=receipt % 3, **options) for receipt, basket in enumerate(NEW_BASKETS)
    ]

    assert actual == read_rows_by_basket(shop.run_job("recommend"))
    assert any(actual)


@pytest.fixture(params=["level", "levels"])
def grouped_shop(request, shop):
    """A shop with integer items, mined with the groups of a catalogue whose items have a leading zero."""
    shop.write_training_log(to_integer_baskets(TRAINING_BASKETS))
    shop.write_new_log(to_integer_baskets(NEW_BASKETS))
    catalogue_rows = [f"0{ord(item)},{ord(item) // 2}" for item in "abcdefgz"]
    shop.write_catalogue(["sku,category", *catalogue_rows], **{request.param: "category"})
    shop.config["itemsets"]["exclude"] = [ord("b")]
    shop.run_job("mine")
    return shop


def test_recommend_grouped_run_moved_catalogue_returns_rows_of_job(grouped_shop, tmp_path):
    expected = read_rows_by_basket(grouped_shop.run_job("recommend", "recommend.fill=bestsellers"))
    moved_path = grouped_shop.catalogue_path.rename(tmp_path / "moved.csv")
    run = armspark.load(grouped_shop.output_directories["mine"], catalogue=moved_path)

    actual = [run.recommend(map(ord, basket), fill="bestsellers") for basket in NEW_BASKETS]

    assert actual == expected


def test_recommend_grouped_run_missing_catalogue_raises_catalogue_required(grouped_shop):
    grouped_shop.catalogue_path.unlink()
    run = armspark.load(grouped_shop.output_directories["mine"])

    with raises_error(ErrorCode.CATALOGUE_REQUIRED, InputError, setting="catalogue"):
        run.recommend([97])


def test_recommend_concurrent_threads_match_brute_force(shop):
    shop.write_training_log(TRAINING_BASKETS)
    run = armspark.load(shop.run_job("mine").path)

    def recommend_items(basket):
        return [row["item"] for row in run.recommend(basket)]

    with ThreadPoolExecutor(8) as pool:
        actual = list(pool.map(recommend_items, NEW_BASKETS * 200))

    rules = oracle.mine_baskets(TRAINING_BASKETS, min_count=2, min_confidence=0.2).rules
    expected = [brute_force.recommend_items(basket, rules, k=10) for basket in NEW_BASKETS]
    assert actual == expected * 200


@pytest.mark.parametrize(
    ("segment", "expected_item"),
    [(pd.Timestamp("2026-01-05"), "b"), ("2026-01-05", "b"), (pd.NaT, "c"), ({"day": None}, "c")],
    ids=["timestamp", "string", "nat", "mapping"],
)
def test_recommend_date_segment_in_other_type_finds_segment(shop, segment, expected_item):
    days = [datetime.date(2026, 1, 5), datetime.date(2026, 1, 5), None, None]
    shop.write_training_log(["ab", "ab", "ac", "ac"], day=lambda receipt, _: days[receipt])
    run = armspark.load(shop.run_job("mine", "input.segment_by=day").path)

    rows = run.recommend(["a"], np.int64(1), segment=segment)

    assert [row["item"] for row in rows] == [expected_item]


def test_recommend_item_in_other_type_matches_and_unknown_item_is_ignored(shop):
    shop.write_training_log([[7, 8], [7, 8], [7]])
    run = armspark.load(shop.run_job("mine").path)

    expected = [{"item": 8, "rank": 1, "score": 2 / 3, "antecedent": [7]}]
    assert run.recommend([7]) == expected
    assert run.recommend([" 7 ", None, "tea"]) == expected
    assert run.recommend(np.array([7, 7, 99])) == expected
    assert run.recommend([7.0, float("nan")]) == expected
    assert run.recommend(["007"]) == []
    assert run.recommend([]) == []


@pytest.mark.parametrize(
    ("name", "value", "code", "setting", "hint_example"),
    [
        ("basket", "ab", ErrorCode.INVALID_ARGUMENT, "basket", "['gin']"),
        ("k", 0, ErrorCode.INVALID_ARGUMENT, "k", None),
        ("by", "lft", ErrorCode.INVALID_ARGUMENT, "by", "lift"),
        ("fill", "bestsellers", ErrorCode.ALL_ITEMSETS_REQUIRED, "recommend.fill", "itemsets.keep"),
        ("segment", None, ErrorCode.SEGMENT_REQUIRED, "segment", "segment={'store': ...}"),
        ("segment", {"shop": 1}, ErrorCode.INVALID_ARGUMENT, "segment", "segment={'store': ...}"),
    ],
    ids=["string_basket", "zero_k", "unknown_measure", "fill_from_maximal", "no_segment", "unknown_column"],
)
def test_recommend_invalid_argument_raises_config_error(shop, name, value, code, setting, hint_example):
    shop.write_training_log(TRAINING_BASKETS, store=lambda *_: 1)
    run = armspark.load(shop.run_job("mine", "input.segment_by=store", "itemsets.keep=maximal").path)
    arguments = {"basket": ["a"], "segment": 1} | {name: value}

    with raises_error(code, ConfigError, setting=setting, value=value) as error_info:
        run.recommend(**arguments)

    if hint_example:
        assert hint_example in error_info.value.hint
