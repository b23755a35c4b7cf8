"""The evaluate job detects an input that contains mined baskets."""

import datetime

import pytest

from armspark.config.redaction import dump_redacted_settings
from armspark.config.sections import InputConfig
from armspark.recommend.overlap import OverlapCounters, describe_input_overlap
from armspark.store.runs import Run
from tests.recommend import brute_force
from tests.recommend.outputs import extract_integers, read_summary

TRAINING_BASKETS = brute_force.generate_baskets(seed=3, basket_count=40)
NEW_BASKETS = brute_force.generate_baskets(seed=4, basket_count=24, items="abcdefgz")


def test_evaluate_mined_baskets_in_other_file_prints_overlap_count(shop):
    shop.write_training_log(TRAINING_BASKETS)
    shop.write_new_log(TRAINING_BASKETS[35:] + NEW_BASKETS, first_receipt=35)
    shop.run_job("mine", "itemsets.keep=maximal")

    run, output = shop.run_job_command("evaluate")

    assert read_summary(run)["overlap"]
    note = run.manifest["notes"][0]
    mined_count, _ = extract_integers(note)
    assert mined_count == 5
    assert "evaluate.input" in note
    assert note in output


def test_evaluate_mined_log_with_other_basket_key_reports_overlap(shop):
    shop.write_training_log(["ab", "ab"], store=lambda *_: "north")
    shop.run_job("mine")

    run = shop.run_job("evaluate", "evaluate.input={segment_by: store}")

    assert read_summary(run)["overlap"]
    assert "evaluate.input" in run.manifest["notes"][0]


@pytest.mark.parametrize(("file_name", "has_overlap"), [("training.txt", True), ("new.txt", False)])
def test_evaluate_files_without_basket_keys_reports_overlap_for_same_path(shop, file_name, has_overlap):
    for name, baskets in (("training.txt", TRAINING_BASKETS), ("new.txt", NEW_BASKETS)):
        (shop.directory / name).write_text("".join(",".join(basket) + "\n" for basket in baskets))
    shop.config["input"] = {"path": str(shop.directory / "training.txt"), "layout": "baskets"}
    shop.run_job("mine")

    run = shop.run_job("evaluate", f"evaluate.input.path={shop.directory / file_name}")

    assert read_summary(run)["overlap"] == has_overlap


@pytest.mark.parametrize(
    ("changed_settings", "day", "sampled_count", "has_overlap"),
    [
        ({}, 16, 9, True),
        ({}, 17, 9, False),
        ({"window": {"column": "dt", "to": "2026-01-04"}}, 17, 9, True),
        ({"window": {"column": "dt", "to": "2026-01-03"}}, 17, 9, False),
        ({"where": "store = 2"}, 10, 0, False),
        ({"path": "other/"}, 10, 0, False),
        ({"window": None}, 10, 0, True),
        ({"window": None}, 10, 9, False),
    ],
)
def test_describe_input_overlap_no_mined_key_in_sample_compares_settings(
    changed_settings, day, sampled_count, has_overlap
):
    mined_settings = {
        "path": "log/",
        "basket": "receipt",
        "item": "sku",
        "window": {"column": "dt", "days": 7},  # from 2026-01-04 to the run's date
    }
    manifest = {
        "date": "2026-01-10",
        "settings": {"input": dump_redacted_settings(InputConfig(**mined_settings))},
    }

    note = describe_input_overlap(
        Run("out", manifest, file_system=None),
        InputConfig(**mined_settings | changed_settings),
        datetime.date(2026, 1, day),
        OverlapCounters(sampled_count=sampled_count),
    )

    assert bool(note) == has_overlap
