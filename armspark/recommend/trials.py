"""Test a recommender on baskets, and score it. Each line of a basket is one *trial*."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import fsum, sqrt
from statistics import NormalDist
from typing import Literal

import numpy as np
import pyarrow as pa

from armspark.kernels.arrays import BoolArray, Int32Array, Int64Array, lengths_to_offsets
from armspark.kernels.recommend.top_k import find_first_hit_ranks, select_top_k, select_top_k_leave_one_out
from armspark.kernels.tries.matching import EncodedBaskets
from armspark.model.encoding import find_indices
from armspark.model.vocabulary import Vocabulary
from armspark.recommend.counters import Counters
from armspark.recommend.index import RuleIndex, iter_query_ranges, query_index
from armspark.recommend.summary import HitRateGain, ItemCoverage, RecommenderScores

# With fewer baskets, a confidence interval from the normal approximation would be too narrow.
MIN_INTERVAL_BASKET_COUNT = 30
_INTERVAL_UPPER_QUANTILE = 0.975  # of a two-sided 95% interval


@dataclass
class TrialMetrics:
    """The results of one recommender in some trials.

    Attributes:
        hit_counts_by_rank: Element ``r`` is the number of hits at rank ``r + 1``. Its length is k.
        answered_count: Trials with at least one recommendation.
        is_recommended: For each of ``vocabulary.items``, whether any trial recommended it.
    """

    hit_counts_by_rank: Int64Array
    answered_count: int
    is_recommended: BoolArray


@dataclass(frozen=True)
class GainAggregates(Counters):
    """Sums over baskets, from which ``estimate_hit_rate_gain`` computes a confidence interval.

    A basket's *gain* is the rules' hits minus the best-sellers' hits, which can be negative. Its *size* is
    its number of trials.
    """

    gain_sum: int = 0
    squared_gain_sum: int = 0
    gain_times_size_sum: int = 0
    squared_size_sum: int = 0


def evaluate_leave_one_out(
    baskets: EncodedBaskets, indexes: Iterable[RuleIndex], vocabulary: Vocabulary, k: int
) -> tuple[TrialMetrics, BoolArray]:
    """Hide each line in turn. The trial is a hit if the rest of the basket recommends the hidden item.

    Args:
        baskets: The baskets, encoded with ``vocabulary``.
        indexes: The recommender's index of each shard. It is iterated several times.
        vocabulary: The run's vocabulary.
        k: Maximum length of a list.

    Returns:
        The metrics, and a mask of the lines that are hits.
    """
    metrics = TrialMetrics(
        hit_counts_by_rank=np.zeros(k, np.int64),
        answered_count=0,
        is_recommended=np.zeros(len(vocabulary.items), np.bool_),
    )
    hidden_item_ids = _get_line_item_ids(baskets, vocabulary)
    is_hit_line = np.zeros(len(baskets.entries), np.bool_)
    for start, stop in iter_query_ranges(baskets.offsets, k):
        recommendations = query_index(
            indexes, select_top_k_leave_one_out, baskets.slice_baskets(start, stop), k, ["item"]
        )
        item_ids = recommendations.rows["item"].to_numpy()
        lines = recommendations.repeat_per_row(np.arange(baskets.offsets[start], baskets.offsets[stop]))
        is_hit_row = item_ids == hidden_item_ids[lines]
        is_hit_line[lines[is_hit_row]] = True
        hit_ranks = recommendations.compute_ranks()[is_hit_row]
        metrics.hit_counts_by_rank += np.bincount(hit_ranks - 1, minlength=k)
        metrics.answered_count += recommendations.count_answered_queries()
        metrics.is_recommended[item_ids] = True
    return metrics, is_hit_line


def evaluate_item_lists(
    baskets: EncodedBaskets, indexes: Iterable[RuleIndex], vocabulary: Vocabulary, k: int, has_list: BoolArray
) -> tuple[TrialMetrics, BoolArray]:
    """Take each line's item as a basket. The trial is a hit if its list has another item of the real basket.

    Args:
        baskets: The baskets, encoded with ``vocabulary``.
        indexes: The recommender's index of each shard. It is iterated several times.
        vocabulary: The run's vocabulary.
        k: Maximum length of a list.
        has_list: For each line, whether its item gets a list. A line without one is a miss.

    Returns:
        The metrics, and a mask of the lines that are hits.
    """
    # Each distinct list is computed once. The list ids are: one for each entry; then one for each segment,
    # which its infrequent items share; and last an empty list, for the lines that have none.
    entry_count = len(vocabulary)
    segment_count = len(vocabulary.segments)
    line_segment_ids = np.repeat(baskets.segment_ids, np.diff(baskets.offsets))
    list_ids = np.where(has_list & (line_segment_ids >= 0), line_segment_ids, segment_count) + entry_count
    list_ids = np.where(has_list & (baskets.entries >= 0), baskets.entries, list_ids)

    list_entries = np.concatenate([np.arange(entry_count), np.full(segment_count + 1, -1)], dtype=np.int32)
    list_segment_ids = np.concatenate(
        [vocabulary.segment_ids, np.arange(segment_count), [-1]], dtype=np.int32
    )
    is_used = np.bincount(list_ids, minlength=len(list_entries)) > 0
    list_offsets, list_item_ids = recommend_for_entries(
        list_entries[is_used], list_segment_ids[is_used], indexes, k
    )

    list_indices = (np.cumsum(is_used, dtype=np.int32) - 1)[list_ids]  # by line, among the used lists
    ranks = find_first_hit_ranks(
        baskets.offsets, _get_line_item_ids(baskets, vocabulary), list_indices, list_offsets, list_item_ids
    )
    metrics = TrialMetrics(
        hit_counts_by_rank=np.bincount(ranks, minlength=k + 1)[1:],
        answered_count=int(np.count_nonzero(np.diff(list_offsets)[list_indices])),
        is_recommended=np.bincount(list_item_ids, minlength=len(vocabulary.items)) > 0,
    )
    return metrics, ranks > 0


def recommend_for_entries(
    entries: Int32Array, segment_ids: Int32Array, indexes: Iterable[RuleIndex], k: int
) -> tuple[Int64Array, Int32Array]:
    """Recommend for baskets of one item.

    Args:
        entries: The entry of each basket, or -1 for an item that is not frequent.
        segment_ids: The segment of each basket, or -1 for an unknown one.
        indexes: The index of each shard. It is iterated several times.
        k: Maximum length of a list.

    Returns:
        The offsets of the lists, and their items as indices into ``vocabulary.items``.
    """
    baskets = EncodedBaskets(np.arange(len(entries) + 1), entries, segment_ids)
    length_chunks = [np.empty(0, np.int64)]
    item_id_chunks = [np.empty(0, np.int32)]
    for start, stop in iter_query_ranges(baskets.offsets, k):
        recommendations = query_index(indexes, select_top_k, baskets.slice_baskets(start, stop), k, ["item"])
        length_chunks.append(np.diff(recommendations.offsets))
        item_id_chunks.append(recommendations.rows["item"].to_numpy())
    return lengths_to_offsets(np.concatenate(length_chunks)), np.concatenate(item_id_chunks)


def compute_item_coverage(
    items: pa.Array,
    item_source: Literal["baskets", "catalogue"],
    indexes: Iterable[RuleIndex],
    vocabulary: Vocabulary,
    *,
    is_catalogue_filled: bool,
) -> ItemCoverage:
    """Count the items that have a non-empty list in some segment, and those whose list comes from a rule.

    Args:
        items: The distinct items to look up.
        item_source: Where ``items`` come from.
        indexes: The index of each shard. It is iterated several times.
        vocabulary: The run's vocabulary.
        is_catalogue_filled: Items that are not frequent get the list of best-sellers.
    """
    # By item id. The last element stands for every item that is not frequent, whose id is -1.
    has_list = np.zeros(len(vocabulary.items) + 1, np.bool_)
    has_rule = np.zeros(len(vocabulary.items) + 1, np.bool_)

    entries = np.arange(len(vocabulary), dtype=np.int32)
    baskets = EncodedBaskets(np.arange(len(entries) + 1), entries, vocabulary.segment_ids)
    recommendations = query_index(indexes, select_top_k, baskets, 1, ["score"])
    seed_item_ids = recommendations.repeat_per_row(vocabulary.item_ids)
    is_from_rule = np.asarray(recommendations.rows["score"].is_valid())
    has_list[seed_item_ids] = True
    has_rule[seed_item_ids[is_from_rule]] = True
    if is_catalogue_filled:
        segment_ids = np.arange(len(vocabulary.segments), dtype=np.int32)
        _, bestseller_ids = recommend_for_entries(np.full_like(segment_ids, -1), segment_ids, indexes, 1)
        has_list[-1] = len(bestseller_ids) > 0

    item_ids = find_indices(items, vocabulary.items)
    with_list_count = int(has_list[item_ids].sum())
    return ItemCoverage(
        items=len(items),
        with_list=with_list_count,
        with_rule=int(has_rule[item_ids].sum()),
        share=with_list_count / max(1, len(items)),
        of=item_source,
    )


def summarize_trials(task_metrics: Sequence[TrialMetrics], trial_count: int) -> RecommenderScores:
    """Combine ``task_metrics``, which cover ``trial_count`` trials, into one recommender's scores.

    Only integers are added, so the result does not depend on how the baskets were divided among tasks.
    """
    hit_counts_by_rank = np.sum([metrics.hit_counts_by_rank for metrics in task_metrics], axis=0).tolist()
    hit_count = sum(hit_counts_by_rank)
    reciprocal_rank_sum = fsum(count / rank for rank, count in enumerate(hit_counts_by_rank, 1))
    answered_count = sum(metrics.answered_count for metrics in task_metrics)
    is_recommended = np.any([metrics.is_recommended for metrics in task_metrics], axis=0)
    return RecommenderScores(
        hits=hit_count,
        hit_rate=hit_count / trial_count,
        mrr=reciprocal_rank_sum / trial_count,
        coverage=answered_count / trial_count,
        items=int(is_recommended.sum()),
    )


def compute_gain_aggregates(
    basket_offsets: Int64Array, is_rule_hit: BoolArray, is_bestseller_hit: BoolArray
) -> GainAggregates:
    """Compare the hits of the rules with those of the best-sellers, basket by basket.

    Args:
        basket_offsets: Where each basket's lines start, followed by the end.
        is_rule_hit: For each line, whether it is a hit for the rules.
        is_bestseller_hit: For each line, whether it is a hit for the best-sellers.
    """
    sizes = np.diff(basket_offsets)
    cumulative_gains = lengths_to_offsets(is_rule_hit.astype(np.int8) - is_bestseller_hit)
    gains = np.diff(cumulative_gains[basket_offsets])
    return GainAggregates(
        gain_sum=int(gains.sum()),
        squared_gain_sum=int(gains @ gains),
        gain_times_size_sum=int(gains @ sizes),
        squared_size_sum=int(sizes @ sizes),
    )


def estimate_hit_rate_gain(aggregates: GainAggregates, basket_count: int, trial_count: int) -> HitRateGain:
    """Return the rules' hit rate minus that of the best-sellers, with its 95% confidence interval.

    A basket's trials are correlated, so the standard error is that of a ratio of two sums over baskets.

    Args:
        aggregates: The sums over all baskets.
        basket_count: Number of baskets that have trials.
        trial_count: Number of trials.
    """
    gain_sum = aggregates.gain_sum
    hit_rate_gain = gain_sum / trial_count
    if basket_count < MIN_INTERVAL_BASKET_COUNT:
        return HitRateGain(hit_rate=hit_rate_gain, low=None, high=None)

    # The sum of (gain - hit_rate_gain * size) ** 2 over baskets, times trial_count ** 2. That factor makes
    # every term an integer, so no precision is lost to cancellation.
    scaled_residual_sum = (
        aggregates.squared_gain_sum * trial_count**2
        - 2 * gain_sum * trial_count * aggregates.gain_times_size_sum
        + gain_sum**2 * aggregates.squared_size_sum
    )
    z_score = NormalDist().inv_cdf(_INTERVAL_UPPER_QUANTILE)
    margin = z_score * sqrt(scaled_residual_sum * basket_count / (basket_count - 1)) / trial_count**2
    return HitRateGain(hit_rate=hit_rate_gain, low=hit_rate_gain - margin, high=hit_rate_gain + margin)


def _get_line_item_ids(baskets: EncodedBaskets, vocabulary: Vocabulary) -> Int32Array:
    """Return each line's index into ``vocabulary.items``, or -1 if its item is not frequent."""
    return np.append(vocabulary.item_ids, np.int32(-1))[baskets.entries]
