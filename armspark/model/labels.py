"""Choose the most frequent label of each item.

A *vote table* has the columns ``item``, ``label`` and ``rows``: how many input rows give the item that label.
"""

import numpy as np
import pyarrow as pa

from armspark.model.encoding import ArrowColumn, encode_column, group_rows

# An item's code and a label's code are packed into one int64, with the label's in the low bits.
_LABEL_BIT_COUNT = 32
_LABEL_MASK = (1 << _LABEL_BIT_COUNT) - 1


def count_label_votes(item_column: ArrowColumn, label_column: ArrowColumn) -> pa.Table:
    """Return the vote table of ``item_column`` and ``label_column``. Rows with a null are skipped."""
    item_codes, items = encode_column(item_column)
    label_codes, labels = encode_column(label_column)
    is_valid = (item_codes >= 0) & (label_codes >= 0)
    pair_codes = (item_codes[is_valid].astype(np.int64) << _LABEL_BIT_COUNT) | label_codes[is_valid]
    pair_codes, row_counts = np.unique(pair_codes, return_counts=True)
    return pa.table(
        {
            "item": items.take(pair_codes >> _LABEL_BIT_COUNT),
            "label": labels.take(pair_codes & _LABEL_MASK),
            "rows": row_counts,
        }
    )


def merge_label_votes(vote_tables: list[pa.Table]) -> pa.Table:
    """Sum ``vote_tables`` into one vote table, with one row for each pair of item and label."""
    votes = pa.concat_tables(vote_tables)
    pair_ids, representative_rows = group_rows([votes["item"], votes["label"]], votes.num_rows)
    row_counts = np.bincount(pair_ids, weights=votes["rows"].to_numpy()).astype(np.int64)
    count_column_index = votes.schema.get_field_index("rows")
    return votes.take(representative_rows).set_column(count_column_index, "rows", pa.array(row_counts))


def select_top_labels(vote_tables: list[pa.Table]) -> pa.Table:
    """Sum ``vote_tables``, and keep each item's most frequent label. On a tie, the smallest label wins."""
    ranked_votes = merge_label_votes(vote_tables).sort_by([("rows", "descending"), ("label", "ascending")])
    item_codes, _ = encode_column(ranked_votes["item"])
    _, first_rows = np.unique(item_codes, return_index=True)
    return ranked_votes.take(first_rows)
