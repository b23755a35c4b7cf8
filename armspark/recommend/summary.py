"""The type of the evaluate job's ``summary.json``. docs/recommending.md describes the keys."""

from typing import Literal, TypedDict


class RecommenderScores(TypedDict):
    """How one recommender did in all trials."""

    hits: int
    hit_rate: float
    mrr: float  # mean reciprocal rank, where a miss is 0
    coverage: float  # the fraction of trials with any recommendation
    items: int  # distinct items that were recommended


class HitRateGain(TypedDict):
    """The rules' hit rate minus that of the best-sellers, with its 95% confidence interval."""

    hit_rate: float
    low: float | None  # None, like high, if there are too few baskets
    high: float | None


class HeldRules(TypedDict):
    """The number of rules, and how many still hold on the new baskets. See ``HeldRuleCounters``."""

    rules: int
    applicable: int
    confident: int
    lift_above_1: int


class ItemCoverage(TypedDict):
    """How many items have a list of recommendations in at least one segment."""

    items: int
    with_list: int
    with_rule: int  # items whose list has a recommendation from a rule
    share: float  # with_list / items
    of: Literal["baskets", "catalogue"]  # where the items come from


class EvaluationSummary(TypedDict):
    baskets: int  # of two or more items
    trials: int
    k: int
    by: str
    per: str
    fill: str
    rules: RecommenderScores
    bestsellers: RecommenderScores | None  # None, like gain, for a run of maximal itemsets
    gain: HitRateGain | None
    held: HeldRules
    baskets_read: int
    overlap: bool
    notes: list[str]
    range: ItemCoverage
