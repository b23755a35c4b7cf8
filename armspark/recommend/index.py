"""Index rules by their antecedents, and query the index for each basket's best items.

``kernels.recommend.top_k`` defines the terms *candidate* and *query*.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from armspark.arrow import concat_batches, mark_named_values
from armspark.kernels.arrays import Int32Array, Int64Array, lengths_to_offsets
from armspark.kernels.recommend.top_k import Candidates, TopCandidates, index_candidates, merge_top_k
from armspark.kernels.tries.level_order import LevelTrie, build_level_trie
from armspark.kernels.tries.matching import EncodedBaskets
from armspark.model.vocabulary import Vocabulary
from armspark.recommend.shards import RuleShard

ScalarT = TypeVar("ScalarT", bound=np.generic)

# The signature of select_top_k and select_top_k_leave_one_out.
TopKSelector = Callable[[LevelTrie, Candidates, EncodedBaskets, int], TopCandidates]

# Bounds the memory of one call of query_index.
MAX_BATCH_RECOMMENDATIONS = 1 << 21

# Of the rules that give an item the same score, the most frequent is reported. Remaining ties go to the
# shortest antecedent, and then to the one with the lowest items.
_CANDIDATE_SORT_KEYS = [
    ("priority", "descending"),
    ("tie_breaker", "ascending"),
    ("freq", "descending"),
    ("antecedent_rank", "ascending"),
]


@dataclass(frozen=True)
class RuleIndex:
    """One shard's candidates, indexed by antecedent.

    Attributes:
        trie: The antecedents.
        candidates: The candidates of each node of ``trie``.
        candidate_rows: One row for each candidate id, with the columns ``item``, ``priority``,
            ``tie_breaker``, ``score`` and ``antecedent``. Items are indices into ``vocabulary.items``. The
            score and the antecedent of a best-seller are null.
    """

    trie: LevelTrie
    candidates: Candidates
    candidate_rows: pa.RecordBatch


@dataclass(frozen=True)
class Recommendations:
    """One list for each query, best first.

    Attributes:
        offsets: Where each query's list starts in ``rows``, followed by the end.
        rows: Rows of ``RuleIndex.candidate_rows``, with the requested columns.
    """

    offsets: Int64Array
    rows: pa.RecordBatch

    def repeat_per_row(self, query_values: NDArray[ScalarT]) -> NDArray[ScalarT]:
        """Expand ``query_values``, which has one element for each query, to one element for each row."""
        return np.repeat(query_values, np.diff(self.offsets))

    def compute_ranks(self) -> Int32Array:
        """Return each row's rank in its list, from 1."""
        list_starts = self.offsets[:-1].astype(np.int32)
        return np.arange(1, len(self.rows) + 1, dtype=np.int32) - self.repeat_per_row(list_starts)

    def count_answered_queries(self) -> int:
        """Return the number of lists that are not empty."""
        return int(np.count_nonzero(np.diff(self.offsets)))


def build_rule_index(
    shard: RuleShard, *, fill: bool, level_names: Sequence[str] = (), exclude: Sequence[str] = ()
) -> RuleIndex:
    """Index a shard's candidates. A rule whose measure is null has none.

    Args:
        shard: The rules.
        fill: Add the best-sellers as candidates of the empty antecedent, ranked below every rule.
        level_names: With ``catalogue.levels``, the item level followed by the group levels. A group is never
            a best-seller.
        exclude: Items, as text, that are never recommended.
    """
    vocabulary = shard.vocabulary
    antecedent_item_ids = shard.get_item_ids("antecedent")
    trie, antecedent_nodes = build_trie_from_lists(shard.rules["antecedent"], len(vocabulary))

    table = _build_rule_candidates(shard, antecedent_nodes, antecedent_item_ids)
    if fill:
        bestsellers = _build_bestseller_candidates(vocabulary, trie, level_names)
        table = pa.concat_tables([table, bestsellers], promote_options="default")
    table = _filter_candidates(table, shard, exclude)
    table = _sort_and_deduplicate(table, len(vocabulary))

    entries = table["entry"].to_numpy().copy()
    nodes = table["node"].to_numpy().copy()
    candidate_rows = pa.record_batch(
        {
            "item": vocabulary.item_ids[entries],
            "priority": table["priority"].combine_chunks(),
            "tie_breaker": table["tie_breaker"].combine_chunks(),
            "score": table["score"].combine_chunks(),
            "antecedent": antecedent_item_ids.take(table["rule_index"].combine_chunks()),
        }
    )
    return RuleIndex(trie, index_candidates(trie, len(vocabulary.segments), entries, nodes), candidate_rows)


def build_trie_from_lists(lists: pa.ListArray, entry_count: int) -> tuple[LevelTrie, Int32Array]:
    """Return the trie of non-empty ``lists`` of integers below ``entry_count``, and each list's node."""
    offsets = lengths_to_offsets(lists.value_lengths().to_numpy())
    return build_level_trie(offsets, lists.flatten().to_numpy(), entry_count)


def query_index(
    indexes: Iterable[RuleIndex],
    select: TopKSelector,
    baskets: EncodedBaskets,
    k: int,
    column_names: Sequence[str],
) -> Recommendations:
    """Return the k best candidates of all shards, for each query.

    Args:
        indexes: The index of each shard, at least one. They are read one at a time.
        select: ``select_top_k`` or ``select_top_k_leave_one_out``.
        baskets: The baskets, encoded with the indexes' vocabulary.
        k: Maximum length of a list.
        column_names: The columns of ``RuleIndex.candidate_rows`` to return.
    """
    shard_results = (
        (index.candidate_rows, select(index.trie, index.candidates, baskets, k)) for index in indexes
    )
    merge_column_names = [*column_names, "priority", "tie_breaker"]
    rows, top = next(shard_results)
    for shard_rows, shard_top in shard_results:
        rows = concat_batches(
            [
                rows.select(merge_column_names).take(top.candidate_ids),
                shard_rows.select(merge_column_names).take(shard_top.candidate_ids),
            ]
        )
        priorities = rows["priority"].to_numpy().copy()
        tie_breakers = rows["tie_breaker"].to_numpy().copy()
        top = merge_top_k(top.offsets, shard_top.offsets, priorities, tie_breakers, k)
    return Recommendations(top.offsets, rows.select(column_names).take(top.candidate_ids))


def iter_query_ranges(query_offsets: Int64Array, k: int) -> Iterator[tuple[int, int]]:
    """Split baskets into ranges of at most ``MAX_BATCH_RECOMMENDATIONS`` recommendations, or of one basket.

    Args:
        query_offsets: Where each basket's queries start, followed by the end.
        k: Maximum length of a query's list.

    Yields:
        The start and the stop of each range of baskets.
    """
    basket_count = len(query_offsets) - 1
    start = 0
    while start < basket_count:
        max_offset = query_offsets[start] + MAX_BATCH_RECOMMENDATIONS // k
        stop = max(start + 1, int(np.searchsorted(query_offsets, max_offset, "right")) - 1)
        yield start, stop
        start = stop


def _build_rule_candidates(
    shard: RuleShard, antecedent_nodes: Int32Array, antecedent_item_ids: pa.ListArray
) -> pa.Table:
    """Return one row for each item of each rule's consequent. Equal priorities go to the lower item."""
    rules = shard.rules
    vocabulary = shard.vocabulary
    # A trie numbers its nodes by size and then by item, which is the order that breaks ties.
    _, antecedent_ranks = build_trie_from_lists(antecedent_item_ids, len(vocabulary.items))
    entries = rules["consequent"].flatten().to_numpy()
    rule_indices = rules["consequent"].value_parent_indices().to_numpy()
    return pa.table(
        {
            "priority": rules["priority"].take(rule_indices),
            "freq": rules["freq"].take(rule_indices),
            "score": rules["score"].take(rule_indices),
            "entry": entries,
            "tie_breaker": vocabulary.item_ids[entries],
            "rule_index": rule_indices,
            "node": antecedent_nodes[rule_indices],
            "antecedent_rank": antecedent_ranks[rule_indices],
        }
    )


def _build_bestseller_candidates(
    vocabulary: Vocabulary, trie: LevelTrie, level_names: Sequence[str]
) -> pa.Table:
    """Return one row for each frequent item, as a candidate of its segment's empty antecedent."""
    entries = np.arange(len(vocabulary), dtype=np.int32)
    table = pa.table(
        {
            "entry": entries,
            "tie_breaker": entries,  # a segment's entries are numbered by descending count
            "node": vocabulary.segment_ids + np.int32(len(trie.parent)),
            "priority": np.full(len(entries), -np.inf),
        }
    )
    if level_names:
        return table.filter(vocabulary.mark_level_entries(level_names[0], level_names))
    return table


def _filter_candidates(table: pa.Table, shard: RuleShard, exclude: Sequence[str]) -> pa.Table:
    """Drop the candidates of other shards, of excluded items, and of rules whose measure is null."""
    vocabulary = shard.vocabulary
    is_allowed_entry = shard.contains_entries(np.arange(len(vocabulary)))
    is_allowed_entry &= ~mark_named_values(exclude, vocabulary.items)[vocabulary.item_ids]
    has_priority = ~np.isnan(table["priority"].to_numpy())
    return table.filter(is_allowed_entry[table["entry"].to_numpy()] & has_priority)


def _sort_and_deduplicate(table: pa.Table, entry_count: int) -> pa.Table:
    """Sort the candidates from best to worst, and keep the best one of each antecedent and entry."""
    order = pc.sort_indices(table, _CANDIDATE_SORT_KEYS).to_numpy()
    pair_keys = table["node"].to_numpy().astype(np.int64) * entry_count + table["entry"].to_numpy()
    _, first_occurrences = np.unique(pair_keys[order], return_index=True)
    return table.take(order[np.sort(first_occurrences)])
