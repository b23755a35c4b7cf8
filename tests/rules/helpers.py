"""Run the rule stage on small inputs, and name its rules as ``antecedent>consequent``."""

from armspark.measures import AGGREGATE_MEASURE_NAMES, MEASURES
from tests.support.itemsets import build_itemsets, count_segment, derive_rule_rows, index_by_sides
from tests.support.mining import parse_baskets

NON_AGGREGATE_MEASURES = [name for name in MEASURES if name not in AGGREGATE_MEASURE_NAMES]

# Segments for build_itemsets. KIT_SEGMENT has 255 itemsets and 6,050 rules. MIXED_SEGMENT has 14 baskets.
KIT_SEGMENT = count_segment(parse_baskets("abcdefgh x2"), min_support=1)
MIXED_SEGMENT = count_segment(
    parse_baskets("abcdef x2, abcde, bcdf x3, ace x2, abf, def x2, c, g x2"), min_count=2
)


def derive_named_rules(basket_text, *, min_support, max_length=None, **rules_settings):
    """Return the rules table of ``parse_baskets(basket_text)``, as ``{"ab>c": row}``."""
    segment = count_segment(parse_baskets(basket_text), min_support=min_support, max_length=max_length)
    return index_by_name(derive_rule_rows(build_itemsets(segment), **rules_settings))


def index_by_name(rule_rows):
    """Return the rows by names such as ``ab>c``, and assert that no rule is repeated."""
    return {
        f"{''.join(antecedent)}>{''.join(consequent)}": row
        for (antecedent, consequent), row in index_by_sides(rule_rows).items()
    }


def collect_rows(lazy_table):
    """Compute a ``LazyTable``, and return its rows as dictionaries."""
    return [row for batch in lazy_table.batches.collect() for row in batch.to_pylist()]
