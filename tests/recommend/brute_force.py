"""The expected recommendations and scores, by brute force from the rules of ``tests.support.oracle``."""

import random
from collections import Counter
from typing import NamedTuple


class Recommendation(NamedTuple):
    item: object
    score: float | None  # None, like antecedent, for a best-seller
    antecedent: list | None


class Trial(NamedTuple):
    hidden_item: object
    recommended_items: list


def generate_baskets(seed, basket_count, items="abcdefgh"):
    """Return sets of 1 to 5 of ``items``."""
    rng = random.Random(seed)
    return [set(rng.sample(items, rng.randint(1, 5))) for _ in range(basket_count)]


def rank_bestsellers(itemset_counts):
    """Return the frequent items by descending count, then by item."""
    sort_keys = sorted((-count, items[0]) for items, count in itemset_counts.items() if len(items) == 1)
    return [item for _, item in sort_keys]


def compute_recommendations(basket, rules, k, by="confidence", bestsellers=()):
    """Return the ``k`` best ``Recommendation`` of ``rules`` for ``basket``, padded from ``bestsellers``."""
    sign = 1 if by == "fisher_p" else -1
    candidates = []
    for (antecedent, consequent), rule in rules.items():
        if not set(antecedent) <= set(basket) or rule.exact[by] is None:
            continue
        for item in consequent:
            sort_key = (sign * rule.exact[by], item, -rule.freq, len(antecedent), antecedent)
            candidates.append((sort_key, Recommendation(item, rule.get_value(by), list(antecedent))))

    best_by_item = {}
    for _, recommendation in sorted(candidates):
        best_by_item.setdefault(recommendation.item, recommendation)
    for item in bestsellers:
        best_by_item.setdefault(item, Recommendation(item, None, None))
    return [recommendation for item, recommendation in best_by_item.items() if item not in basket][:k]


def recommend_items(basket, rules, k, by="confidence", bestsellers=(), exclude=()):
    """Return only the items of ``compute_recommendations``: the first ``k`` that are not in ``exclude``."""
    recommendations = compute_recommendations(basket, rules, k + len(exclude), by, bestsellers)
    return [item for item, _, _ in recommendations if item not in exclude][:k]


def run_leave_one_out_trials(baskets, rules, k, by="confidence", bestsellers=(), exclude=()):
    """Return a ``Trial`` for each item of each basket of two or more items."""
    trials = []
    for basket in map(set, baskets):
        if len(basket) < 2:
            continue
        for hidden_item in basket:
            items = recommend_items(basket - {hidden_item}, rules, k, by, bestsellers, exclude)
            trials.append(Trial(hidden_item, items))
    return trials


def score_trials(trials):
    """Return the scores of one recommender, as summary.json has them."""
    hit_counts_by_rank = Counter(
        items.index(hidden_item) + 1 for hidden_item, items in trials if hidden_item in items
    )
    return {
        "hits": hit_counts_by_rank.total(),
        "hit_rate": hit_counts_by_rank.total() / len(trials),
        "mrr": sum(hit_count / rank for rank, hit_count in hit_counts_by_rank.items()) / len(trials),
        "coverage": sum(bool(items) for _, items in trials) / len(trials),
        "items": len({item for _, items in trials for item in items}),
    }
