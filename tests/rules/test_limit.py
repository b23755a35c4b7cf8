"""The enforcement of ``limits.max_rules``."""

from random import Random

import pytest

from armspark import ErrorCode, LimitError
from armspark.config.sections import RulesConfig
from armspark.measures import MEASURES
from armspark.rules import generation
from armspark.rules.limit import _compute_min_rule_counts, compute_max_rule_count, enforce_rule_limit
from armspark.rules.plan import build_rule_plan
from armspark.rules.tasks import RuleTaskRunner
from tests.rules.helpers import KIT_SEGMENT, MIXED_SEGMENT, collect_rows
from tests.support import oracle
from tests.support.engines import every_engine_in_ci
from tests.support.errors import raises_error
from tests.support.generators import generate_baskets, generate_rules_settings
from tests.support.itemsets import build_itemsets, count_segment, derive_rule_rows

ANTITONE_MEASURES = sorted(name for name, measure in MEASURES.items() if measure.is_antitone)


def test_rule_limit_exceeded_reports_largest_segment_and_hint(derive_tables):
    with raises_error(
        ErrorCode.TOO_MANY_RULES, LimitError, setting="limits.max_rules", limit=100, segment={"shop": 1}
    ) as exception_info:
        derive_tables(MIXED_SEGMENT, KIT_SEGMENT, min_confidence=0.5, max_rules=100)

    assert "shop=1" in exception_info.value.message
    assert "rules.max_consequent_length: 1" in exception_info.value.hint


@pytest.mark.parametrize(("max_rules", "top"), [(6050, None), (10, {"k": 10})])
def test_rule_limit_at_upper_bound_skips_counting(engine, derive_tables, max_rules, top):
    derive_tables(KIT_SEGMENT, min_confidence=0.5, max_rules=max_rules, top=top)

    assert engine.stage_seconds == {}


@every_engine_in_ci
@pytest.mark.usefixtures("multiple_tasks")
@pytest.mark.parametrize(
    "filters",
    [{"min": {"lift": 1.5}}, {"top": {"k": 2, "by": "lift", "per": "antecedent"}}],
    ids=["min", "top"],
)
def test_rule_limit_with_filters_counts_written_rules(derive_tables, filters):
    settings = {"min_confidence": 0.5, **filters}
    rule_count = len(oracle.generate_rules(*MIXED_SEGMENT, **settings))

    tables = derive_tables(MIXED_SEGMENT, max_rules=rule_count, **settings)

    assert len(collect_rows(tables.rules)) == rule_count
    with raises_error(ErrorCode.TOO_MANY_RULES, LimitError, count=rule_count):
        derive_tables(MIXED_SEGMENT, max_rules=rule_count - 1, **settings)


def test_enforce_rule_limit_multiple_rounds_raises_only_above_limit(engine, tune_engine, monkeypatch):
    tune_engine(slot_count=3, min_task_lines=1)
    monkeypatch.setattr(generation, "MAX_RULE_BATCH_ROWS", 5)
    rng = Random(0)

    for _ in range(100):
        segment = count_segment(generate_baskets(rng), min_count=2)
        settings = generate_rules_settings(rng) | {"top": None}
        rule_count = len(oracle.generate_rules(*segment, **settings))
        plan = build_rule_plan(build_itemsets(segment), RulesConfig(**settings))
        runner = RuleTaskRunner(engine, plan)

        assert compute_max_rule_count(plan) >= rule_count
        enforce_rule_limit(runner, rule_count)
        if rule_count > 0:
            with raises_error(ErrorCode.TOO_MANY_RULES, LimitError):
                enforce_rule_limit(runner, rule_count - 1)


@pytest.mark.parametrize("measure", ANTITONE_MEASURES)
def test_compute_min_rule_counts_antitone_filter_never_exceeds_rule_count(measure):
    rng = Random(measure)
    lower_bound_sum = 0

    for _ in range(40):
        segment = count_segment(generate_baskets(rng), min_count=1)
        settings = {"min_confidence": 0.3, "min": {measure: rng.choice([0, 0.1, 0.5, 1, 1.5])}}
        plan = build_rule_plan(build_itemsets(segment), RulesConfig(**settings))

        (lower_bound,) = _compute_min_rule_counts(plan, limit=10**9)

        assert lower_bound <= len(derive_rule_rows(plan.itemsets, **settings))
        lower_bound_sum += lower_bound

    assert lower_bound_sum > 0
