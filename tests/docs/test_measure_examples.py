"""The example values in docs/measures.md are the ones that the rule stage computes."""

import re

from armspark.measures import AGGREGATE_MEASURE_NAMES, MEASURES
from tests.support.manual import REPOSITORY_ROOT
from tests.support.mining import build_frame, mine_frame, parse_baskets, to_lines


def test_measures_page_examples_match_computed_values(engine):
    page = (REPOSITORY_ROOT / "docs/measures.md").read_text()
    documented_values = dict(re.findall(r"^\| `(\w+)` \| .* \| ([\d.]+) \|", page, re.MULTILINE))
    measures = [name for name in MEASURES if name not in AGGREGATE_MEASURE_NAMES]
    frame = build_frame(engine, to_lines(parse_baskets("ab x4, a, b x2, c x3")))

    with mine_frame(engine, frame, min_support=0.1, min_confidence=0.8, measures=measures) as result:
        (rule,) = result.rules.to_pylist()

    assert (rule["antecedent"], rule["consequent"]) == (["a"], ["b"])
    assert documented_values == {measure: f"{round(rule[measure], 4):g}" for measure in measures}
