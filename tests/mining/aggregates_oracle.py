"""Customers, values, basket sizes, periods, levels and substitutes, computed exactly from their definitions.

The definitions are in docs/meaning.md. Each result maps a row's key to its other columns.
"""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import combinations

SIZE_BAND_STARTS = [0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128]
VALUE_SCALE = 10**4  # a line's value is rounded to four decimals
MAX_ITEMSET_LENGTH = 9


@dataclass
class Basket:
    """One basket.

    Attributes:
        customer: Its customer or, if it has none, a key that no other basket has.
        values: The total value of each item, and of each group that its items belong to.
        size: The number of distinct items, without groups.
        days: The non-null dates of its lines.
    """

    customer: object
    values: Counter = field(default_factory=Counter)
    size: int = 0
    days: list = field(default_factory=list)

    def contains(self, items):
        return all(item in self.values for item in items)

    @property
    def month(self):
        return min(self.days).replace(day=1) if self.days else None


def assemble_baskets(lines, groups_by_item=None, exclude=()):
    """Return the list of baskets of each store.

    Args:
        lines: Dictionaries with the keys store, basket, item, customer, value and day.
        groups_by_item: The groups that each item adds to its basket.
        exclude: The items that add no groups.
    """
    groups_by_item = groups_by_item or {}
    baskets_by_store = defaultdict(dict)
    for line in lines:
        key = line["basket"]
        basket = baskets_by_store[line["store"]].setdefault(key, Basket(customer=("anonymous", key)))
        if line["customer"] is not None:
            basket.customer = line["customer"]
        if line["day"] is not None:
            basket.days.append(line["day"])

        item = line["item"]
        if item is None:
            continue
        if item not in basket.values:
            basket.size += 1
        value = Fraction(round(Fraction(str(line["value"] or 0)) * VALUE_SCALE), VALUE_SCALE)
        groups = [] if item in exclude else groups_by_item.get(item, [])
        for entry in [item, *groups]:
            basket.values[entry] += value
    return {store: list(baskets.values()) for store, baskets in baskets_by_store.items()}


def count_itemsets(baskets, min_count, min_customers=1, groups_by_item=None, exclude=()):
    """Return the frequent itemsets. None has two entries from one row of the catalogue."""
    catalogue_rows = [{item, *groups} for item, groups in (groups_by_item or {}).items()]
    entries = sorted({entry for basket in baskets for entry in basket.values} - set(exclude))
    itemsets = {}
    prefixes = [()]
    for _ in range(MAX_ITEMSET_LENGTH):
        candidates = [
            (*prefix, entry) for prefix in prefixes for entry in entries if not prefix or entry > prefix[-1]
        ]
        prefixes = []
        for items in candidates:
            matching_baskets = [basket for basket in baskets if basket.contains(items)]
            customer_count = len({basket.customer for basket in matching_baskets})
            has_related_entries = any(len(row & set(items)) > 1 for row in catalogue_rows)
            if len(matching_baskets) < min_count or customer_count < min_customers or has_related_entries:
                continue
            itemsets[items] = {
                "freq": len(matching_baskets),
                "customers": customer_count,
                "value": _sum_values(matching_baskets, items),
            }
            prefixes.append(items)
    return itemsets


def generate_rules(baskets, itemsets, min_confidence):
    """Return the rules of ``itemsets`` by ``(antecedent, consequent)``."""
    rules = {}
    for items, itemset in itemsets.items():
        joint_count = itemset["freq"]
        matching_baskets = [basket for basket in baskets if basket.contains(items)]
        antecedents = [subset for size in range(1, len(items)) for subset in combinations(items, size)]
        for antecedent in antecedents:
            consequent = tuple(item for item in items if item not in antecedent)
            antecedent_count = itemsets[antecedent]["freq"]
            consequent_count = itemsets[consequent]["freq"]
            if Fraction(joint_count, antecedent_count) < Fraction(min_confidence):
                continue
            expected_fraction = _compute_expected_count(baskets, antecedent, consequent) / joint_count
            rules[antecedent, consequent] = itemset | {
                "antecedent_customers": itemsets[antecedent]["customers"],
                "antecedent_value": _sum_values(matching_baskets, antecedent),
                "consequent_value": _sum_values(matching_baskets, consequent),
                "adjusted_lift": 1 / expected_fraction if expected_fraction else math.inf,
                "excess_value": itemset["value"] * (1 - expected_fraction),
                "lift": Fraction(len(baskets) * joint_count, antecedent_count * consequent_count),
            }
    return rules


def compute_trend(baskets, itemsets):
    """Return the counts of ``itemsets`` by ``(items, month)``, for every month that has a basket."""
    basket_counts = Counter(basket.month for basket in baskets if basket.month)
    trend = {}
    for items in itemsets:
        for month, basket_count in basket_counts.items():
            support_count = sum(basket.contains(items) for basket in baskets if basket.month == month)
            trend[items, month] = {"freq": support_count, "baskets": basket_count}
    return trend


def find_substitutes(baskets, group_by_item, min_expected, max_ratio, min_customers):
    """Return the pairs within a group that meet the three thresholds."""
    baskets_by_customer = defaultdict(list)
    for basket in baskets:
        baskets_by_customer[basket.customer].append(basket)

    pairs = {}
    for pair in combinations(sorted(group_by_item), 2):
        first_item, second_item = pair
        if group_by_item[first_item] != group_by_item[second_item]:
            continue
        expected_count = Fraction(0)
        customer_count = 0
        for customer_baskets in baskets_by_customer.values():
            first_count = sum(basket.contains([first_item]) for basket in customer_baskets)
            second_count = sum(basket.contains([second_item]) for basket in customer_baskets)
            expected_count += Fraction(first_count * second_count, len(customer_baskets))
            if first_count and second_count:
                customer_count += 1
        joint_count = sum(basket.contains(pair) for basket in baskets)
        if (
            customer_count >= min_customers
            and expected_count >= Fraction(min_expected)
            and joint_count <= Fraction(max_ratio) * expected_count
        ):
            pairs[pair] = {
                "freq": joint_count,
                "expected": expected_count,
                "ratio": joint_count / expected_count,
                "customers": customer_count,
            }
    return pairs


def _sum_values(baskets, items):
    return sum(basket.values[item] for basket in baskets for item in items)


def _get_size_band(size):
    return bisect_right(SIZE_BAND_STARTS, size)


def _compute_expected_count(baskets, antecedent, consequent):
    """Return the joint count that basket sizes alone predict, which is the denominator of adjusted_lift."""
    basket_counts = Counter()
    consequent_counts = Counter()
    for basket in baskets:
        if not basket.contains(antecedent):
            band = _get_size_band(basket.size)
            basket_counts[band] += 1
            if basket.contains(consequent):
                consequent_counts[band] += 1

    expected_count = Fraction(0)
    for basket in baskets:
        if basket.contains(antecedent):
            band = _get_size_band(max(0, basket.size - len(antecedent)))
            if basket_counts[band]:
                expected_count += Fraction(consequent_counts[band], basket_counts[band])
    return expected_count
