"""Find the closed or maximal itemsets of some roots.

The full rows that contain a root are projected on it. The items with lower numbers than the root are its
candidates, and those with higher numbers are excluded, as ``closure`` defines these terms. If a cost estimate
favors bitmaps, ``closure`` searches the projection. Otherwise the kernel returns to Python, which copies the
projection into a new conditional database and searches that first, with each candidate as a root.

An *item* here is a number in a database's rows: a rank in the top database, and a code of the enclosing
projection in the others.
"""

from collections.abc import Iterator
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from armspark.kernels.arrays import LOW_32_BITS, Int32Array, Int64Array, lengths_to_offsets, to_int64
from armspark.kernels.itemsets.closure import (
    ClosureSpec,
    ClosureStack,
    ItemsetBuffer,
    SearchMode,
    allocate_closure_stack,
    emit_itemset,
    grow_closed_itemsets,
    is_buffer_full,
    open_level,
)
from armspark.kernels.itemsets.projection import validate_rows
from armspark.kernels.itemsets.search import (
    INTERSECTION_COST,
    MAX_BITMAP_WORDS,
    PAIR_IN_ROW_COST,
    PROJECTION_COST,
    WORDS_PER_NANOSECOND,
)
from armspark.kernels.itemsets.weighted_rows import (
    WeightedRows,
    allocate_merge_table,
    build_weighted_rows,
    fill_weighted_bitmaps,
    merge_duplicate_rows,
    plan_bitmap_layout,
    take_first_rows,
)
from armspark.kernels.jit import compile_helper, compile_kernel
from armspark.kernels.lists import count_occurrences
from armspark.kernels.sorting import sort_span

# The capacity of one block of output.
MAX_BLOCK_ITEMSETS = 1 << 17
MAX_BLOCK_ITEMS = 1 << 21

MAX_STACK_ENTRIES = 1 << 21  # slots of the ClosureStack
_SPARE_BITMAP_COUNT = 2  # open_level uses these above the top level
_MAX_UNMERGED_ROWS = 64  # a projection of up to this many rows is not searched for duplicates

# Indices into the state with which a paused search on bitmaps resumes.
_STATE_LEVEL = 0
_STATE_WORD_COUNT = 1


class ItemsetArrays(NamedTuple):
    """One block of itemsets.

    Attributes:
        sizes: The number of items in each itemset.
        ranks: The concatenated itemsets, with the ranks of each in no particular order.
        freq: The count of each itemset.
    """

    sizes: Int32Array
    ranks: Int32Array
    freq: Int64Array


class ConditionalDatabase(NamedTuple):
    """The rows that contain one itemset, with an index from each root to its rows.

    Example:
        For the rows {1, 2}, {1} and {2, 3} and the roots 1 and 2, ``item_offsets`` is ``[0, 0, 2, 4, 4]`` and
        ``row_indices`` is ``[0, 1, 0, 2]``.

    Attributes:
        rows: The rows, without the items of the itemset.
        item_offsets: The rows with item ``i`` are ``row_indices[item_offsets[i]:item_offsets[i + 1]]``. The
            list is empty if ``i`` is not a root.
        row_indices: The concatenated lists of rows.
        rank_of_item: The rank of each item. Element 0 is not used.
        roots: The items to project on.
        itemset_size: The number of items in the itemset, which is at the start of the stack's ``path_items``.
    """

    rows: WeightedRows
    item_offsets: Int64Array
    row_indices: Int32Array
    rank_of_item: Int32Array
    roots: Int32Array
    itemset_size: int


class WeightedProjection(NamedTuple):
    """The projection of a database on one root, and the working memory to compute it.

    The items that are frequent with the root get codes from 1: first the candidates, the most frequent first,
    and then the excluded items.

    Example:
        Root 3 is in 10 baskets. Of those, 6 contain item 1, 8 contain item 2, and 7 contain item 4. Then
        ``sort_keys[1:4]`` is ``[2 << 32 | 2, 4 << 32 | 1, 3 << 32 | 4]``, and the row {1, 3, 4} becomes the
        codes {2, 3}.

    Attributes:
        rows: The projected rows, in codes.
        freq: For each item, the number of baskets that contain both it and the root. All 0 between roots.
        code_of_item: For each item, its code, or 0 if it has none. All 0 between roots.
        seen_items: The distinct items in the root's rows.
        sort_keys: For each code, ``missing_count << 32 | item``, where ``missing_count`` is the number of the
            root's baskets that do not contain the item.
        merge_table: The hash table of ``merge_duplicate_rows``.
    """

    rows: WeightedRows
    freq: Int64Array
    code_of_item: Int32Array
    seen_items: Int32Array
    sort_keys: Int64Array
    merge_table: Int32Array


def mine_condensed_itemsets(
    rows: Int32Array,
    max_rank: int,
    roots: Int32Array,
    min_count: int,
    max_length: int | None,
    *,
    is_maximal: bool,
) -> Iterator[ItemsetArrays]:
    """Find the closed or maximal itemsets whose rarest item is one of some roots.

    Args:
        rows: Concatenated full rows of ranks, including every row that contains a root.
        max_rank: The highest rank in the segment.
        roots: The ranks to search. Each must be frequent.
        min_count: The minimum count of an itemset.
        max_length: The maximum number of items in an itemset, or None for no limit. Every frequent itemset of
            this length is both closed and maximal, because it has no superset within the limit.
        is_maximal: True for maximal itemsets, and False for closed ones.

    Yields:
        Blocks of at most ``MAX_BLOCK_ITEMSETS`` itemsets. A block may be empty.

    Raises:
        ValueError: If ``rows`` is too long, or has a rank above ``max_rank``.
    """
    validate_rows(rows, max_rank)
    database = _build_database(
        build_weighted_rows(rows, max_rank),
        rank_of_item=np.arange(max_rank + 1, dtype=np.int32),
        roots=roots,
        itemset_size=0,
    )
    length_limit = min(max_length or max_rank + 1, max_rank + 1)
    mode = SearchMode.MAXIMAL if is_maximal else SearchMode.CLOSED
    yield from _search_database(database, ClosureSpec(mode.value, length_limit, min_count))
    if length_limit <= max_rank:
        yield from _search_database(
            database, ClosureSpec(SearchMode.FIXED_LENGTH.value, length_limit, min_count)
        )


def _search_database(top_database: ConditionalDatabase, spec: ClosureSpec) -> Iterator[ItemsetArrays]:
    """Yield the itemsets of ``top_database`` that ``spec`` selects, one block at a time."""
    item_capacity = len(top_database.rank_of_item)
    stack = allocate_closure_stack(
        slot_count=min(MAX_STACK_ENTRIES, (item_capacity + 2) ** 2),
        max_total_word_count=MAX_BITMAP_WORDS,
        max_itemset_size=item_capacity,
        basket_count=int(top_database.rows.weights.sum()),
    )
    projection = _allocate_weighted_projection(top_database.rows, item_capacity)
    output = ItemsetBuffer(
        sizes=np.empty(MAX_BLOCK_ITEMSETS, np.int32),
        items=np.empty(MAX_BLOCK_ITEMS + item_capacity, np.int32),
        freq=np.empty(MAX_BLOCK_ITEMSETS, np.int64),
        used_counts=np.zeros(2, np.int64),
    )
    state = np.zeros(2, np.int64)
    state[_STATE_LEVEL] = -1

    # A stack of the databases to search, each with the index of its next root.
    pending_databases = [(top_database, 0)]
    while pending_databases:
        database, root_index = pending_databases.pop()
        root_index, itemset_size, row_count, candidate_count, code_count = search_closed_roots(
            database, root_index, spec, projection, stack, state, output
        )
        is_incomplete = root_index < len(database.roots) or state[_STATE_LEVEL] >= 0
        if is_incomplete:
            pending_databases.append((database, root_index))
        if candidate_count:
            # The next projection overwrites the buffers, so the new database needs a copy of the rows.
            child_database = _build_database(
                deepcopy(take_first_rows(projection.rows, row_count)),
                rank_of_item=database.rank_of_item[projection.sort_keys[: code_count + 1] & LOW_32_BITS],
                roots=np.arange(1, candidate_count + 1, dtype=np.int32),
                itemset_size=itemset_size,
            )
            pending_databases.append((child_database, 0))
            del child_database  # so that it is freed when its search is complete
        elif is_incomplete or not pending_databases:
            yield _flush_itemsets(output)


def _allocate_weighted_projection(rows: WeightedRows, item_capacity: int) -> WeightedProjection:
    """Allocate buffers for any projection of ``rows``, whose items are below ``item_capacity``."""
    return WeightedProjection(
        rows=WeightedRows(
            offsets=np.zeros_like(rows.offsets),
            items=np.empty_like(rows.items),
            weights=np.empty_like(rows.weights),
        ),
        freq=np.zeros(item_capacity, np.int64),
        code_of_item=np.zeros(item_capacity, np.int32),
        seen_items=np.zeros(item_capacity, np.int32),
        sort_keys=np.zeros(item_capacity, np.int64),
        merge_table=allocate_merge_table(len(rows.weights)),
    )


def _flush_itemsets(output: ItemsetBuffer) -> ItemsetArrays:
    """Return a copy of the itemsets in ``output``, and empty it."""
    itemset_count, item_count = output.used_counts
    output.used_counts[:] = 0
    return ItemsetArrays(
        sizes=output.sizes[:itemset_count].copy(),
        ranks=output.items[:item_count].copy(),
        freq=output.freq[:itemset_count].copy(),
    )


def _build_database(
    rows: WeightedRows, *, rank_of_item: Int32Array, roots: Int32Array, itemset_size: int
) -> ConditionalDatabase:
    """Index ``rows`` by root. The parameters are the fields of ``ConditionalDatabase``."""
    row_counts = np.zeros(len(rank_of_item), np.int64)
    row_counts[roots] = count_occurrences(rows.items, len(rank_of_item))[roots]
    item_offsets = lengths_to_offsets(row_counts)
    row_indices = np.empty(item_offsets[-1], np.int32)
    _fill_row_indices(rows, item_offsets, item_offsets[:-1].copy(), row_indices)
    return ConditionalDatabase(
        rows=rows,
        item_offsets=item_offsets,
        row_indices=row_indices,
        rank_of_item=rank_of_item,
        roots=roots,
        itemset_size=itemset_size,
    )


@compile_kernel
def _fill_row_indices(
    rows: WeightedRows, item_offsets: Int64Array, item_cursors: Int64Array, row_indices: Int32Array
) -> None:
    """List the rows that contain each item.

    Args:
        rows: The rows to index.
        item_offsets: The bounds of each item's list in ``row_indices``. An item with no capacity is skipped.
        item_cursors: Updated: for each item, the index of its next row. Initially ``item_offsets[:-1]``.
        row_indices: Output: the concatenated lists.
    """
    for row in range(len(rows.weights)):
        for index in range(rows.offsets[row], rows.offsets[row + 1]):
            item = np.uint32(rows.items[np.uint64(index)])
            if item_cursors[item] < item_offsets[item + 1]:
                row_indices[np.uint64(item_cursors[item])] = row
                item_cursors[item] += 1


@compile_kernel
def search_closed_roots(
    database: ConditionalDatabase,
    root_index: int,
    spec: ClosureSpec,
    projection: WeightedProjection,
    stack: ClosureStack,
    state: Int64Array,
    output: ItemsetBuffer,
) -> tuple[int, int, int, int, int]:
    """Search until all roots are complete, the output is full, or a projection must be projected again.

    Args:
        database: The rows and their roots.
        root_index: Index in ``database.roots`` of the next root to start.
        spec: The itemsets to emit.
        projection: Output: the projection on the last root that was started.
        stack: Updated. Its ``path_items`` must start with the itemset of ``database``.
        state: Updated: the level at which a paused search on bitmaps resumes, or -1 if none is paused, and
            the number of words in its bitmaps.
        output: Updated: the itemsets are appended.

    Returns:
        ``(root_index, itemset_size, row_count, candidate_count, code_count)``. The first is the index of the
        next root to start. The others describe ``projection`` if it must be projected again, and are
        otherwise 0.
    """
    while True:
        state[_STATE_LEVEL] = grow_closed_itemsets(
            stack, state[_STATE_LEVEL], state[_STATE_WORD_COUNT], spec, output
        )
        if state[_STATE_LEVEL] >= 0 or root_index == len(database.roots) or is_buffer_full(output, stack):
            return root_index, 0, 0, 0, 0

        root = to_int64(database.roots[root_index])
        root_index += 1
        freq, size, candidate_count, code_count = _classify_items(
            database, root, spec, projection, stack.path_items
        )
        if spec.mode == SearchMode.FIXED_LENGTH:
            should_emit = size == spec.length_limit
            should_grow = size < spec.length_limit <= size + candidate_count
        else:
            should_emit = size < spec.length_limit and (spec.mode == SearchMode.CLOSED or not code_count)
            should_grow = size + 1 < spec.length_limit and candidate_count > 0
        if should_emit:
            emit_itemset(output, stack.path_items, size, freq)
        if not should_grow:
            continue

        row_count = _project_weighted_rows(database, root, candidate_count, code_count, projection)
        word_count = 0
        # The last item of a fixed-length itemset needs only its count, and no bitmap.
        if spec.mode != SearchMode.FIXED_LENGTH or size + 1 < spec.length_limit:
            word_count = plan_bitmap_layout(projection.rows, row_count, stack.bitmaps)
            if not _should_use_bitmaps(
                projection.rows, row_count, candidate_count, code_count, word_count, spec, stack
            ):
                return root_index, size, row_count, candidate_count, code_count
            fill_weighted_bitmaps(projection.rows, row_count, code_count, word_count, stack.bitmaps)

        # Level 0 has the codes in reverse order: the excluded items, then the candidates, the rarest first.
        for slot in range(code_count):
            code = code_count - slot
            sort_key = projection.sort_keys[code]
            stack.item[slot] = database.rank_of_item[sort_key & LOW_32_BITS]
            stack.bitmap_index[slot] = code - 1
            stack.freq[slot] = freq - (sort_key >> 32)
        stack.level_start[0] = 0
        state[_STATE_LEVEL] = 0
        state[_STATE_WORD_COUNT] = word_count
        open_level(
            stack, to_int64(0), code_count - candidate_count, code_count, size, word_count, spec, output
        )


@compile_helper
def _classify_items(
    database: ConditionalDatabase,
    root: int,
    spec: ClosureSpec,
    projection: WeightedProjection,
    path_items: Int32Array,
) -> tuple[int, int, int, int]:
    """Count the items in the rows of a root, extend the itemset, and give codes to the other frequent items.

    The root is added to the itemset, and so is each item that is in all its rows. In the mode
    ``FIXED_LENGTH``, only the root is added, and excluded items are ignored.

    Args:
        database: The rows.
        root: The item to project on.
        spec: The itemsets to emit.
        projection: Output: ``sort_keys``. ``freq`` and ``seen_items`` are scratch.
        path_items: Updated: the added ranks are written after the itemset of ``database``.

    Returns:
        ``(freq, itemset_size, candidate_count, code_count)`` of the extended itemset. The codes include the
        excluded items. If an excluded item is in all the rows, ``itemset_size`` is ``spec.length_limit`` and
        there are no codes, so that the caller neither emits nor grows the itemset.
    """
    offsets, items, weights = database.rows
    seen_count = 0
    for list_index in range(database.item_offsets[root], database.item_offsets[root + 1]):
        row = database.row_indices[list_index]
        for index in range(offsets[row], offsets[row + 1]):
            item = np.uint32(items[np.uint64(index)])
            projection.seen_items[np.uint64(seen_count)] = item
            seen_count += projection.freq[item] == 0
            projection.freq[item] += weights[row]

    root_freq = projection.freq[root]
    path_items[database.itemset_size] = database.rank_of_item[root]
    size = database.itemset_size + 1
    candidate_count = 0
    excluded_count = 0
    has_excluded_superset = False
    sort_keys = projection.sort_keys
    for index in range(seen_count):
        seen_item = to_int64(projection.seen_items[index])
        joint_freq = projection.freq[seen_item]
        projection.freq[seen_item] = 0
        if joint_freq < spec.min_count or seen_item == root:
            continue
        if seen_item > root and spec.mode == SearchMode.FIXED_LENGTH:
            continue
        if joint_freq == root_freq and spec.mode != SearchMode.FIXED_LENGTH:
            path_items[size] = database.rank_of_item[seen_item]
            size += 1
            has_excluded_superset = has_excluded_superset or seen_item > root
        elif seen_item < root:
            candidate_count += 1
            sort_keys[candidate_count] = (root_freq - joint_freq) << 32 | seen_item
        else:
            # Excluded items are collected at the end of the array until the number of candidates is known.
            excluded_count += 1
            sort_keys[len(sort_keys) - excluded_count] = (root_freq - joint_freq) << 32 | seen_item
    if has_excluded_superset:
        return root_freq, spec.length_limit, 0, 0

    sort_span(sort_keys, to_int64(1), candidate_count + 1)  # type: ignore[arg-type]
    for index in range(excluded_count):
        sort_keys[candidate_count + 1 + index] = sort_keys[len(sort_keys) - excluded_count + index]
    return root_freq, size, candidate_count, candidate_count + excluded_count


@compile_helper
def _project_weighted_rows(
    database: ConditionalDatabase,
    root: int,
    candidate_count: int,
    code_count: int,
    projection: WeightedProjection,
) -> int:
    """Write, in codes, the rows of a root that contain a candidate, and merge duplicates if there are many.

    Args:
        database: The rows.
        root: The item to project on.
        candidate_count: The codes from 1 to this one are candidates.
        code_count: The number of codes that ``_classify_items`` wrote to ``projection.sort_keys``.
        projection: Output: ``rows``. ``code_of_item`` and ``merge_table`` are scratch.

    Returns:
        The number of rows in the projection.
    """
    offsets, items, weights = database.rows
    for code in range(1, code_count + 1):
        projection.code_of_item[projection.sort_keys[code] & LOW_32_BITS] = code

    row_count = 0
    for list_index in range(database.item_offsets[root], database.item_offsets[root + 1]):
        row = database.row_indices[list_index]
        write_index = projection.rows.offsets[row_count]
        has_candidate = False
        for index in range(offsets[row], offsets[row + 1]):
            code = projection.code_of_item[np.uint32(items[np.uint64(index)])]
            projection.rows.items[np.uint64(write_index)] = code
            write_index += code > 0
            has_candidate |= (code > 0) & (code <= candidate_count)
        projection.rows.weights[row_count] = weights[row]
        projection.rows.offsets[row_count + 1] = write_index
        row_count += has_candidate

    for code in range(1, code_count + 1):
        projection.code_of_item[projection.sort_keys[code] & LOW_32_BITS] = 0
    if row_count > _MAX_UNMERGED_ROWS:
        return merge_duplicate_rows(projection.rows, row_count, projection.merge_table)
    return row_count


@compile_helper
def _should_use_bitmaps(
    rows: WeightedRows,
    row_count: int,
    candidate_count: int,
    code_count: int,
    word_count: int,
    spec: ClosureSpec,
    stack: ClosureStack,
) -> bool:
    """Choose between bitmaps and another projection.

    Args:
        rows: The projected rows, in codes.
        row_count: The number of rows in use.
        candidate_count: The codes from 1 to this one are candidates.
        code_count: The number of codes, including those of excluded items.
        word_count: Words in one bitmap.
        spec: The itemsets to emit.
        stack: Only its capacity is read.

    Returns:
        True if the deepest possible branch fits on the stack, and the estimated cost of bitmaps is no higher.
    """
    pair_count = 0
    max_row_candidates = 0
    for row in range(row_count):
        row_candidates = 0
        for index in range(rows.offsets[row], rows.offsets[row + 1]):
            row_candidates += rows.items[np.uint64(index)] <= candidate_count
        pair_count += row_candidates * (rows.offsets[row + 1] - rows.offsets[row])
        max_row_candidates = max(max_row_candidates, row_candidates)

    # In a search for closed or maximal itemsets, each further level has at least one row fewer.
    depth_limit = spec.length_limit if spec.mode == SearchMode.FIXED_LENGTH else row_count
    level_count = min(max_row_candidates, depth_limit) + 1
    slot_count = level_count * code_count + _SPARE_BITMAP_COUNT
    if slot_count > len(stack.item) or slot_count * word_count > len(stack.bitmaps.bits):
        return False
    bitmap_cost = candidate_count * code_count * (INTERSECTION_COST + word_count // WORDS_PER_NANOSECOND)
    return bitmap_cost <= PROJECTION_COST + pair_count * PAIR_IN_ROW_COST
