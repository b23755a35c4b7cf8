"""The expected itemsets and rules, by brute force and in exact fractions. No code is shared with the product.

An itemset is a sorted tuple. In formulas, x of n baskets hold the antecedent, y the consequent, and a both.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations
from math import ceil, comb, copysign, inf, sqrt

_ITEMSET_SETTINGS = ("min_support", "min_count", "top_k", "max_length", "exclude")
# These have a square root, so they are held as sign * square, which is a fraction with the same order.
_SQUARED_MEASURES = ("cosine", "phi")


@dataclass
class Rule:
    freq: int
    antecedent_freq: int
    consequent_freq: int
    baskets: int
    exact: dict  # by measure: a Fraction, inf or None

    def get_value(self, measure):
        """Return a measure as the rules table holds it."""
        value = self.exact[measure]
        if value is None:
            return None
        return copysign(sqrt(abs(value)), value) if measure in _SQUARED_MEASURES else float(value)


@dataclass
class ExpectedResult:
    baskets: int
    min_count: int
    itemsets: dict  # the count of each itemset
    rules: dict  # the Rule of each (antecedent, consequent)


def mine_baskets(baskets, keep="all", **settings):
    """Mine one segment with the keywords of ``armspark.mine``. A None among a basket's items is no item."""
    itemset_settings = {key: settings.pop(key) for key in _ITEMSET_SETTINGS if key in settings}
    counts, min_count = count_frequent_itemsets(baskets, **itemset_settings)
    select_itemsets = {"all": dict, "closed": select_closed, "maximal": select_maximal}[keep]
    rules = generate_rules(counts, len(baskets), **settings)
    return ExpectedResult(len(baskets), min_count, select_itemsets(counts), rules)


def mine_segments(segments, min_segment_baskets=0, **settings):
    """Return ``{segment: ExpectedResult}`` for ``{segment: baskets}``."""
    return {
        segment: mine_baskets(baskets, **settings)
        for segment, baskets in segments.items()
        if len(baskets) >= min_segment_baskets
    }


def count_frequent_itemsets(
    baskets, min_support=None, min_count=None, top_k=None, max_length=None, exclude=()
):
    """Return the frequent itemsets with their counts, and the count that they had to reach."""
    counts = Counter()
    for basket in baskets:
        items = sorted(set(basket) - {None, *exclude})
        for size in range(1, min(len(items), max_length or len(items)) + 1):
            counts.update(combinations(items, size))
    threshold = max(1, min_count or 0, ceil(to_fraction(min_support or 0) * len(baskets)))
    multi_item_counts = sorted((count for items, count in counts.items() if len(items) > 1), reverse=True)
    if top_k and len(multi_item_counts) >= top_k:
        threshold = max(threshold, multi_item_counts[top_k - 1])
    return {items: count for items, count in counts.items() if count >= threshold}, threshold


def select_closed(counts):
    """Keep the itemsets that have no superset with the same count."""
    subsumed = {
        subset
        for itemset, count in counts.items()
        for subset in list_proper_subsets(itemset)
        if counts.get(subset) == count
    }
    return {items: count for items, count in counts.items() if items not in subsumed}


def select_maximal(counts):
    """Keep the itemsets that have no frequent superset."""
    subsumed = {subset for itemset in counts for subset in list_proper_subsets(itemset)}
    return {items: count for items, count in counts.items() if items not in subsumed}


def generate_rules(
    counts,
    basket_count,
    min_confidence=0,
    max_consequent_length=None,
    antecedent=None,
    consequent=None,
    drop_redundant=False,
    significance=None,
    top=None,
    **other_settings,
):
    """Return the rules that pass every filter, with all measures. ``other_settings`` may have ``min``."""
    assert set(other_settings) <= {"min", "measures"}
    min_values = other_settings.get("min") or {}
    candidates = list(_iter_candidate_rules(counts, max_consequent_length))
    rules = {}
    for left, right, itemset in candidates:
        confidence = Fraction(counts[itemset], counts[left])
        if confidence < to_fraction(min_confidence):
            continue
        if not (_meets_constraint(left, antecedent) and _meets_constraint(right, consequent)):
            continue
        contingency = (basket_count, counts[left], counts[right], counts[itemset])
        best_simpler_confidence = max(
            Fraction(counts[tuple(sorted(subset + right))], counts.get(subset, basket_count))
            for subset in list_proper_subsets(left)
        )
        values = compute_measures(*contingency)
        values["fisher_p"] = compute_fisher_p(*contingency)
        values["improvement"] = confidence - best_simpler_confidence
        if not all(meets_minimum(name, values[name], minimum) for name, minimum in min_values.items()):
            continue
        if significance:
            test_count = len(candidates) if significance.get("adjust", "bonferroni") == "bonferroni" else 1
            if values["fisher_p"] > to_fraction(significance["alpha"]) / test_count:
                continue
        if drop_redundant and values["improvement"] <= 0:
            continue
        rules[left, right] = Rule(counts[itemset], counts[left], counts[right], basket_count, values)
    return select_top_rules(rules, **top) if top else rules


def compute_measures(n, x, y, a):
    """Return the measures that have a closed form."""
    excess = n * a - x * y
    neither = n - x - y + a
    return {
        "support": divide(a, n),
        "confidence": divide(a, x),
        "lift": divide(n * a, x * y),
        "leverage": divide(excess, n * n),
        "conviction": divide(x * (n - y), n * (x - a)),
        "certainty": divide(excess, x * (n - y)),
        "added_value": divide(excess, n * x),
        "jaccard": divide(a, x + y - a),
        "cosine": divide(a * a, x * y),
        "kulczynski": (divide(a, x) + divide(a, y)) / 2,
        "imbalance": divide(abs(x - y), x + y - a),
        "zhang": divide(excess, max(a * (n - x), x * (y - a))),
        "odds_ratio": divide(a * neither, (x - a) * (y - a)),
        "relative_risk": divide(a * (n - x), x * (y - a)),
        "yules_q": divide(excess, a * neither + (x - a) * (y - a)),
        "phi": divide(excess * abs(excess), x * y * (n - x) * (n - y)),
        "kappa": divide(2 * excess, x * (n - y) + y * (n - x)),
        "chi_squared": divide(n * excess**2, x * y * (n - x) * (n - y)),
    }


def compute_fisher_p(n, x, y, a):
    """Return the one-sided p-value of Fisher's exact test."""
    return Fraction(sum(comb(y, k) * comb(n - y, x - k) for k in range(a, min(x, y) + 1)), comb(n, x))


def select_top_rules(rules, k, by, per=None):
    """Keep the ``k`` best rules by the measure ``by``: overall, or for each antecedent or consequent."""

    def get_sort_key(sides):
        value = rules[sides].exact[by]
        if value is None:
            return True, 0, -rules[sides].freq, sides
        return False, value if by == "fisher_p" else -value, -rules[sides].freq, sides

    groups = defaultdict(list)
    for sides in sorted(rules, key=get_sort_key):
        group_key = {"antecedent": sides[0], "consequent": sides[1], None: None}[per]
        groups[group_key].append(sides)
    return {sides: rules[sides] for group in groups.values() for sides in group[:k]}


def meets_minimum(measure, exact_value, minimum):
    """Return whether a value of ``Rule.exact`` is at least ``minimum``. None never is."""
    bound = to_fraction(minimum)
    if measure in _SQUARED_MEASURES:
        bound *= abs(bound)
    return exact_value is not None and exact_value >= bound


def list_proper_subsets(items):
    """Return every subset but ``items`` itself. The empty one comes first."""
    return [subset for size in range(len(items)) for subset in combinations(items, size)]


def divide(numerator, denominator):
    """Return a Fraction, or inf for a nonzero number over 0, or None for 0 / 0."""
    if denominator:
        return Fraction(numerator, denominator)
    return inf if numerator else None


def to_fraction(number):
    """Return the number that the decimal digits of ``number`` denote."""
    return Fraction(str(number))


def _iter_candidate_rules(counts, max_consequent_length):
    for itemset in counts:
        for right in list_proper_subsets(itemset):
            if 0 < len(right) <= (max_consequent_length or len(itemset)):
                yield tuple(item for item in itemset if item not in right), right, itemset


def _meets_constraint(items, constraint):
    constraint = constraint or {}
    items = set(items)
    if "any_of" in constraint and items.isdisjoint(constraint["any_of"]):
        return False
    if "only" in constraint and not items <= set(constraint["only"]):
        return False
    return items.isdisjoint(constraint.get("none_of", ()))
