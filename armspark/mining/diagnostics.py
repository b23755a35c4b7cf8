"""Notes on input that would make a result misleading, and the error for a result that is too large."""

from collections import Counter
from decimal import ROUND_DOWN, Context

from armspark.baskets.item_counts import ItemCounts
from armspark.baskets.item_statistics import DatasetStatistics
from armspark.errors import ErrorCode, LimitError
from armspark.inputs.log import TransactionDataset
from armspark.mining.limit import ItemsetLimit
from armspark.model.vocabulary import Segments
from armspark.store.manifest import SegmentStatistics
from armspark.text import format_list

# The values that a note may suggest for input.max_basket_size, if they exclude at most this fraction.
OVERSIZED_BASKET_THRESHOLDS = (50, 100, 200, 500, 1_000, 10_000)
MAX_OVERSIZED_BASKET_FRACTION = 0.05
SINGLE_ITEM_WARNING_FRACTION = 0.95

# By the type of the itemsets that exceeded the limit, as a value of itemsets.keep.
CONDENSED_ITEMSET_HINTS = {
    "all": "Closed or maximal itemsets are often far fewer. To find only those, set itemsets.keep to closed "
    "or maximal, and leave out the rules section.",
    "closed": "Maximal itemsets are often far fewer: set itemsets.keep to maximal.",
    "maximal": "",
}
CONDENSED_SEARCH_UNSUPPORTED_HINT = (
    "Closed and maximal itemsets are found without counting all frequent itemsets only if there is no "
    "input.customer, input.value, input.period or catalogue.levels."
)
MIN_CUSTOMERS_NOT_MET_NOTE = (
    "Nothing is frequent: no item has enough customers. Lower itemsets.min_customers."
)

_MAX_COLLISION_EXAMPLES = 3
_MAX_LISTED_SEGMENTS = 10
_SUGGESTED_SUPPORT_DIGITS = 2


def build_dataset_notes(dataset: TransactionDataset, dataset_statistics: DatasetStatistics) -> list[str]:
    """Return the notes on case collisions, oversized baskets and single-item baskets.

    Args:
        dataset: The input.
        dataset_statistics: The statistics of its scan, which found at least one basket.
    """
    notes = []
    if dataset_statistics.case_collisions:
        notes.append(_describe_case_collisions(dataset_statistics.case_collisions))

    basket_size_counts = dataset_statistics.basket_size_counts
    oversized_note = describe_oversized_baskets(basket_size_counts)
    if oversized_note:
        notes.append(oversized_note)

    # Rows for which input.where is null can also leave single items, and have a separate note.
    has_null_conditions = dataset_statistics.scan_metrics.null_condition_row_count > 0
    single_item_fraction = basket_size_counts[1] / basket_size_counts.total()
    if single_item_fraction >= SINGLE_ITEM_WARNING_FRACTION and not has_null_conditions:
        notes.append(
            f"{single_item_fraction:.0%} of the baskets hold one item. Check that the basket key "
            f"({', '.join(dataset.key_schema.names)}) identifies an order and not an order line, and check "
            "the separator."
        )
    return notes


def describe_oversized_baskets(basket_size_counts: Counter[int]) -> str | None:
    """Return a note if a few large baskets contain more than half of all item pairs, and otherwise None.

    Args:
        basket_size_counts: The number of baskets of each size.
    """
    basket_count = basket_size_counts.total()
    pair_count = _count_ordered_pairs(basket_size_counts)
    for max_size in OVERSIZED_BASKET_THRESHOLDS:
        oversized_size_counts = Counter(
            {size: count for size, count in basket_size_counts.items() if size > max_size}
        )
        oversized_count = oversized_size_counts.total()
        oversized_pair_count = _count_ordered_pairs(oversized_size_counts)
        is_small_fraction = oversized_count <= MAX_OVERSIZED_BASKET_FRACTION * basket_count
        if is_small_fraction and 2 * oversized_pair_count > pair_count:
            return (
                f"Baskets of over {max_size:,} items are {oversized_count:,} of {basket_count:,} "
                f"({100 * oversized_count / basket_count:.2g}%) but make "
                f"{oversized_pair_count / pair_count:.0%} of all pairs. "
                f"input.max_basket_size: {max_size} excludes them."
            )
    return None


def describe_empty_result(item_counts: ItemCounts) -> str:
    """Return the note for a run without itemsets. It suggests a threshold that ``item_counts`` reaches."""
    if not len(item_counts.support_counts):
        return "Nothing is frequent: no basket contains a usable item. Check input.item and itemsets.exclude."
    entry = item_counts.find_highest_support_entry()
    support_count = int(item_counts.support_counts[entry])
    basket_count = int(item_counts.basket_counts[item_counts.segment_ids[entry]])
    # Rounded down, so that the item reaches the suggested value.
    support = Context(prec=_SUGGESTED_SUPPORT_DIGITS, rounding=ROUND_DOWN).divide(support_count, basket_count)
    return (
        f"Nothing is frequent. The most frequent item is in {support_count:,} of {basket_count:,} baskets, "
        f"so min_support: {support:f} (or min_count: {support_count}) would find it. itemsets.top_k chooses "
        "the threshold automatically."
    )


def describe_skipped_segments(skipped_segments: list[SegmentStatistics]) -> list[str]:
    """Return one note that names ``skipped_segments``, or no note if there are none."""
    if not skipped_segments:
        return []
    names = sorted("/".join(map(str, segment["values"].values())) for segment in skipped_segments)
    listing = format_list(names, max_count=_MAX_LISTED_SEGMENTS, max_length=None)
    if len(names) > _MAX_LISTED_SEGMENTS:
        listing += ", all listed in the manifest"
    return [f"Segments skipped because they are smaller than input.min_segment_baskets: {listing}."]


def build_itemset_limit_error(
    itemset_counts: Counter[int],
    limit: ItemsetLimit,
    segments: Segments,
    basket_size_counts: Counter[int],
    itemset_type: str = "frequent",
) -> LimitError:
    """Create the error for too many itemsets.

    Args:
        itemset_counts: A lower bound on the number of itemsets, by segment index.
        limit: The limit that their total exceeds.
        segments: The mined segments.
        basket_size_counts: The number of baskets of each size.
        itemset_type: What was counted: frequent, closed or maximal.

    Returns:
        An error with the fields ``count`` and ``limit``. With ``input.segment_by`` it also has ``segment``,
        the column values of the segment that has the most itemsets.
    """
    segment_index, _ = itemset_counts.most_common(1)[0]
    basket_count = int(segments.basket_counts[segment_index])
    min_count = int(segments.min_counts[segment_index])

    fields: dict[str, object] = {"count": itemset_counts.total(), "limit": limit.max_count}
    message_lines = [
        f"There are at least {itemset_counts.total():,} {itemset_type} itemsets, and {limit.reason}."
    ]
    if segments.columns:
        fields["segment"] = segments.get_column_values(segment_index)
        message_lines.append(
            f"Most are in segment {segments.format_name(segment_index)}, which has {basket_count:,} baskets "
            f"and min_count {min_count:,}."
        )

    explanation = describe_oversized_baskets(basket_size_counts)
    if explanation is None:
        explanation = f"The largest basket has {max(basket_size_counts):,} items."
    if itemset_type == "frequent":
        explanation = (
            f"When {min_count:,} of {basket_count:,} baskets share k items, all 2^k subsets are frequent. "
            f"{explanation}"
        )
    message_lines.append(explanation)

    hint = _build_itemset_limit_hint(limit, has_segments=bool(segments.columns))
    return LimitError(ErrorCode.TOO_MANY_ITEMSETS, "\n".join(message_lines), hint=hint, **fields)


def _build_itemset_limit_hint(limit: ItemsetLimit, *, has_segments: bool) -> str:
    options = ["Raise itemsets.min_support or itemsets.min_count", "set itemsets.max_length (such as 3)"]
    if has_segments:
        options.append("skip small segments with input.min_segment_baskets")
    options.append("set input.max_basket_size")
    hint = f"{', '.join(options)}, or {limit.hint}."
    if limit.alternative_hint:
        return f"{hint}\n{limit.alternative_hint}"
    return hint


def _describe_case_collisions(case_collisions: list[list[str]]) -> str:
    examples = [" and ".join(map(repr, group)) for group in case_collisions[:_MAX_COLLISION_EXAMPLES]]
    return (
        "Items that differ only in letter case or Unicode form are counted separately: "
        f"{len(case_collisions):,}, such as {'; '.join(examples)}. "
        'To ignore case, use item: {expr: "upper(COLUMN)"}.'
    )


def _count_ordered_pairs(basket_size_counts: Counter[int]) -> int:
    """Return the number of ordered pairs of items within a basket, summed over all baskets."""
    return sum(size * (size - 1) * basket_count for size, basket_count in basket_size_counts.items())
