"""Rules that are derived again from a manifest's settings are those that the run published."""

import json
from pathlib import Path

import pytest

from tests.recommend.outputs import read_recommendations


@pytest.mark.parametrize(
    ("configured_value", "stored_value", "rule_count"),
    [
        ("5/6", "5/6", 2),
        ("0.8333333333333334", 0.8333333333333334, 1),  # release 0.1.0 stored a JSON number
    ],
)
def test_recommend_rederived_rules_use_exact_stored_threshold(
    shop, configured_value, stored_value, rule_count
):
    shop.write_training_log(["ab"] * 5 + ["a"])  # a -> b has a confidence of exactly 5/6
    mined_run = shop.run_job("mine", f"rules.min_confidence={configured_value}")
    manifest = mined_run.manifest
    assert manifest["settings"]["rules"]["min_confidence"] == configured_value
    manifest["settings"]["rules"]["min_confidence"] = stored_value
    Path(mined_run.path, "manifest.json").write_text(json.dumps(manifest))

    run = shop.run_job("recommend", "recommend.per=item", "recommend.by=improvement")

    assert manifest["rules"] == rule_count
    assert len(read_recommendations(run)) == rule_count
