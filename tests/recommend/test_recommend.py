"""The recommend job."""

from collections import defaultdict

import pyarrow as pa
import pytest

from armspark import ConfigError, ErrorCode, InputError
from tests.recommend import brute_force
from tests.recommend.outputs import extract_integers, read_recommendations
from tests.support import oracle
from tests.support.engines import every_engine, every_engine_in_ci
from tests.support.errors import raises_error

SMALL_BASKETS = ["abc", "abc", "abc", "ac", "bc", "d"]
TRAINING_BASKETS = brute_force.generate_baskets(seed=1, basket_count=40)
NEW_BASKETS = brute_force.generate_baskets(seed=2, basket_count=25, items="abcdefghz")


def read_lists(run, key_column="receipt"):
    """Return each key's list of ``(item, score, antecedent)``, and assert that its ranks count from 1."""
    lists = defaultdict(list)
    for row in read_recommendations(run):
        recommendations = lists[row[key_column]]
        recommendations.append((row["item"], row["score"], row["antecedent"]))
        assert row["rank"] == len(recommendations)
    return lists


def compute_expected_lists(keyed_baskets, oracle_result, k, by="confidence", fill=False):
    """Return what ``read_lists`` must for ``(key, basket)`` pairs."""
    bestsellers = brute_force.rank_bestsellers(oracle_result.itemsets) if fill else ()
    lists = {}
    for key, basket in keyed_baskets:
        recommendations = brute_force.compute_recommendations(basket, oracle_result.rules, k, by, bestsellers)
        if recommendations:
            lists[key] = [
                (item, pytest.approx(score), antecedent) for item, score, antecedent in recommendations
            ]
    return lists


def test_recommend_small_log_lists_each_absent_item_once_per_basket(shop):
    shop.write_training_log(SMALL_BASKETS)
    shop.write_new_log(["ab", "a", "abc", "z", "a", ""])
    shop.run_job("mine", "itemsets.min_support=0.5", "rules.min_confidence=0.75")

    run = shop.run_job("recommend")

    assert read_lists(run) == {
        0: [("c", 1.0, ["a"])],
        1: [("c", 1.0, ["a"]), ("b", 0.75, ["a"])],
        4: [("c", 1.0, ["a"]), ("b", 0.75, ["a"])],
    }
    assert list(read_recommendations(run)[0]) == ["receipt", "item", "rank", "score", "antecedent"]
    assert (shop.output_directories["recommend"] / "latest" / "recommendations").is_dir()


def test_recommend_command_small_log_prints_totals(shop):
    shop.write_training_log(SMALL_BASKETS)
    shop.write_new_log(["ab", "a", "abc", "z", "a", ""])
    shop.run_job("mine", "itemsets.min_support=0.5", "rules.min_confidence=0.75")

    run, output = shop.run_job_command("recommend")

    expected = {"recommendations": 5, "answered": 3, "baskets": 6, "rules": 11}
    assert {key: run.manifest[key] for key in expected} == expected
    assert extract_integers(output.splitlines()[0]) == list(expected.values())


@every_engine_in_ci
@pytest.mark.parametrize("measure", ["fisher_p", "improvement"])
def test_recommend_measure_without_column_matches_brute_force(shop, measure):
    shop.write_training_log(TRAINING_BASKETS)
    shop.write_new_log(NEW_BASKETS)
    shop.run_job("mine")

    run = shop.run_job("recommend", f"recommend.by={measure}", "recommend.k=3")

    oracle_result = oracle.mine_baskets(TRAINING_BASKETS, min_count=2, min_confidence=0.2)
    assert read_lists(run) == compute_expected_lists(enumerate(NEW_BASKETS), oracle_result, k=3, by=measure)


@every_engine
def test_recommend_three_shards_matches_brute_force(shop, tune_engine):
    shop.write_training_log(TRAINING_BASKETS)
    shop.write_new_log(NEW_BASKETS)
    mined_run = shop.run_job("mine", "rules.measures=[improvement]")
    tune_engine(max_shard_rules=mined_run.manifest["rules"] // 3 + 1)

    run = shop.run_job("recommend", "recommend.by=improvement", "recommend.k=5", "recommend.fill=bestsellers")

    oracle_result = oracle.mine_baskets(TRAINING_BASKETS, min_count=2, min_confidence=0.2)
    expected = compute_expected_lists(enumerate(NEW_BASKETS), oracle_result, k=5, by="improvement", fill=True)
    assert read_lists(run) == expected


@every_engine
def test_recommend_segmented_run_uses_rules_bestsellers_and_labels_of_segment(shop):
    stores = ["north", None, "south"]  # "south" is only in the new log
    labels = {item: f"[bold]{item}" for item in "acdefghz"}  # Rich's markup, which must be printed verbatim
    shop.write_training_log(
        TRAINING_BASKETS, store=lambda receipt, _: stores[receipt % 2], name=lambda _, item: labels.get(item)
    )
    shop.write_new_log(
        NEW_BASKETS, store=lambda receipt, _: stores[receipt % 3], name=lambda _, item: labels.get(item)
    )
    shop.config["input"] |= {"segment_by": ["store"], "label": "name"}
    shop.run_job("mine", "rules.min_confidence=0.6", "itemsets.keep=closed")

    run, output = shop.run_job_command("recommend", "recommend.k=4", "recommend.fill=bestsellers")

    expected = {}
    for store_index in (0, 1):
        oracle_result = oracle.mine_baskets(TRAINING_BASKETS[store_index::2], min_count=2, min_confidence=0.6)
        keyed_baskets = list(enumerate(NEW_BASKETS))[store_index::3]
        expected |= compute_expected_lists(keyed_baskets, oracle_result, k=4, fill=True)
    assert read_lists(run) == expected
    for row in read_recommendations(run):
        assert row["store"] == stores[row["receipt"] % 3]
        assert row["item_label"] == labels.get(row["item"])
        if row["antecedent"] is None:
            assert row["antecedent_labels"] is None
        else:
            assert row["antecedent_labels"] == [labels.get(item) for item in row["antecedent"]]
    (note,) = run.manifest["notes"]
    assert extract_integers(note) == [8]  # the baskets of "south"
    assert note in output
    assert "[bold]" in output

    # This shares the mined run, because mining again would add a Spark job.
    setting = "recommend.input.segment_by"
    with raises_error(ErrorCode.RUN_SETTINGS_MISMATCH, ConfigError, setting=setting, value=[]) as error_info:
        shop.run_job("recommend", f"{setting}=[]")
    assert f"{setting}: [store]" in error_info.value.hint


@every_engine_in_ci
def test_recommend_per_item_deleted_input_lists_each_frequent_item(shop):
    shop.write_training_log(TRAINING_BASKETS, name=lambda _, item: item.upper())
    shop.run_job("mine", "input.label=name", "rules.min_confidence=0.4")
    shop.training_log_path.unlink()

    run, output = shop.run_job_command(
        "recommend", "recommend.per=item", "recommend.k=1000000000000", "recommend.fill=bestsellers"
    )

    oracle_result = oracle.mine_baskets(TRAINING_BASKETS, min_count=2, min_confidence=0.4)
    keyed_baskets = [(item, {item}) for item in "abcdefgh"]
    assert read_lists(run, "given") == compute_expected_lists(keyed_baskets, oracle_result, k=8, fill=True)
    assert all(row["given_label"] == row["given"].upper() for row in read_recommendations(run))
    totals_line = output.splitlines()[0]
    *_, answered_count, item_count, _ = extract_integers(totals_line)
    assert (answered_count, item_count) == (8, 8)
    assert "item" in totals_line  # the value of recommend.per


def test_recommend_string_items_integer_run_matches_canonical_digits_only(shop):
    shop.write_training_log([[1, 2], [1, 2]], item_type=pa.int32())
    shop.write_new_log([["1"], ["01"]])
    shop.run_job("mine")

    run = shop.run_job("recommend")

    assert read_lists(run) == {0: [(2, 1.0, [1])]}


def test_recommend_no_known_item_prints_note_with_example_item(shop):
    shop.write_training_log([[1, 2], [1, 2]], item_type=pa.int32())
    shop.write_new_log([["tea"]])
    shop.run_job("mine")

    run, output = shop.run_job_command("recommend")

    assert read_recommendations(run) == []
    (note,) = run.manifest["notes"]
    assert "recommend.input.item" in note
    assert extract_integers(note) == [1]
    assert note in output


def test_recommend_no_frequent_items_writes_empty_table_and_prints_note(shop):
    shop.write_training_log(["ab", "cd"])
    shop.write_new_log(["ab"])
    shop.run_job("mine")

    run, output = shop.run_job_command("recommend", "recommend.fill=bestsellers")

    assert read_recommendations(run) == []
    note = run.manifest["notes"][0]
    assert "min_confidence" in note
    assert note in output


def test_recommend_no_mined_run_raises_run_not_found(shop):
    shop.write_training_log(SMALL_BASKETS)
    shop.write_new_log(["a"])

    with raises_error(ErrorCode.RUN_NOT_FOUND, InputError, path=str(shop.output_directories["mine"])):
        shop.run_job("recommend")

    assert shop.list_run_directories("recommend") == []


@pytest.mark.parametrize(
    ("override", "code", "error_class", "fields"),
    [
        pytest.param(
            "recommend.fill=bestsellers",
            ErrorCode.ALL_ITEMSETS_REQUIRED,
            ConfigError,
            {"setting": "recommend.fill"},
            id="fill_from_maximal_itemsets",
        ),
        pytest.param(
            "recommend.input.basket=Rank",
            ErrorCode.RESERVED_COLUMN_NAME,
            ConfigError,
            {"setting": "recommend.input", "column": "rank"},
            id="reserved_key_column",
        ),
        pytest.param(
            "recommend.input.where=receipt < 0",
            ErrorCode.NO_BASKETS,
            InputError,
            {"setting": "recommend.input"},
            id="no_baskets",
        ),
    ],
)
def test_recommend_unusable_setting_raises_and_publishes_nothing(shop, override, code, error_class, fields):
    shop.write_training_log(SMALL_BASKETS)
    shop.write_new_log(["a"], Rank=lambda receipt, _: receipt)
    shop.run_job("mine", "itemsets.keep=maximal")

    with raises_error(code, error_class, **fields):
        shop.run_job("recommend", override)

    assert shop.list_run_directories("recommend") == []


def test_recommend_missing_section_raises_missing_setting(shop):
    shop.write_training_log(SMALL_BASKETS)
    shop.run_job("mine", "itemsets.keep=maximal")
    del shop.config["recommend"]

    with raises_error(ErrorCode.MISSING_SETTING, ConfigError, setting="recommend"):
        shop.run_job("recommend")

    assert shop.list_run_directories("recommend") == []
