"""Write runs from the oracle's counts, so that their readers are tested independently of the miner."""

import json

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support import oracle

TEXTBOOK_BASKETS = [
    ["bread", "milk"],
    ["bread", "diapers", "beer", "eggs"],
    ["milk", "diapers", "beer", "coke"],
    ["bread", "milk", "diapers", "beer"],
    ["bread", "milk", "diapers", "coke"],
]

_COUNT_COLUMNS = ("freq", "antecedent_freq", "consequent_freq", "baskets")
_MEASURE_COLUMNS = ("support", "confidence", "lift", "leverage", "conviction")
_LABEL_COLUMNS = {
    "items": "item_labels",
    "antecedent": "antecedent_labels",
    "consequent": "consequent_labels",
}


def compute_table_rows(baskets, min_count, min_confidence):
    """Return the rows of the itemsets table and of the rules table."""
    counts, _ = oracle.count_frequent_itemsets(baskets, min_count=min_count)
    basket_count = len(baskets)
    itemset_rows = [
        {"items": items, "size": len(items), "freq": count, "support": count / basket_count}
        for items, count in counts.items()
    ]
    rule_rows = []
    for items, joint_count in counts.items():
        for antecedent in oracle.list_proper_subsets(items)[1:]:
            if joint_count / counts[antecedent] < min_confidence:
                continue
            consequent = tuple(item for item in items if item not in antecedent)
            values = oracle.compute_measures(
                basket_count, counts[antecedent], counts[consequent], joint_count
            )
            rule = oracle.Rule(joint_count, counts[antecedent], counts[consequent], basket_count, values)
            row = {"antecedent": antecedent, "consequent": consequent}
            row |= {column: getattr(rule, column) for column in _COUNT_COLUMNS}
            row |= {column: rule.get_value(column) for column in _MEASURE_COLUMNS}
            rule_rows.append(row)
    return itemset_rows, rule_rows


def write_run(output_directory, baskets, *, min_count=2, min_confidence=0.5, labels=None, column="region"):
    """Write a run with two files in each table and small row groups, and return ``output_directory``.

    Args:
        output_directory: The directory that gets ``runs/``.
        baskets: Lists of items, or a dictionary of such lists by the value of the segment column.
        min_count: The threshold of the itemsets.
        min_confidence: The threshold of the rules.
        labels: The label of each item.
        column: The name of the segment column.
    """
    is_segmented = isinstance(baskets, dict)
    baskets_by_segment = baskets if is_segmented else {None: baskets}
    itemset_rows = []
    rule_rows = []
    segment_statistics = []
    for value, segment_baskets in baskets_by_segment.items():
        segment_itemsets, segment_rules = compute_table_rows(segment_baskets, min_count, min_confidence)
        itemset_rows += [{column: value, **row} for row in segment_itemsets]
        rule_rows += [{column: value, **row} for row in segment_rules]
        segment_statistics.append(
            {
                "values": {column: value},
                "baskets": len(segment_baskets),
                "min_count": min_count,
                "skipped": False,
            }
        )

    first_item = next(iter(baskets_by_segment.values()))[0][0]
    list_type = pa.list_(pa.scalar(first_item).type)
    segment_types = {column: pa.string()} if is_segmented else {}
    itemset_types = {"items": list_type, "size": pa.int32(), "freq": pa.int64(), "support": pa.float64()}
    rule_types = {"antecedent": list_type, "consequent": list_type}
    rule_types |= dict.fromkeys(_COUNT_COLUMNS, pa.int64()) | dict.fromkeys(_MEASURE_COLUMNS, pa.float64())

    run_directory = output_directory / "runs" / "2026-01-30_20260131T020000Z-0123abcd"
    _write_table(run_directory / "itemsets", itemset_rows, segment_types | itemset_types, labels)
    _write_table(run_directory / "rules", rule_rows, segment_types | rule_types, labels)
    manifest = {
        "format_version": 1,
        "date": "2026-01-30",
        "baskets": sum(map(len, baskets_by_segment.values())),
        "min_count": None if is_segmented else min_count,
        "settings": {"itemsets": {"keep": "all"}, "rules": {"min_confidence": str(min_confidence)}},
        "segments": segment_statistics if is_segmented else [],
        "itemsets": len(itemset_rows),
        "rules": len(rule_rows),
    }
    (run_directory / "manifest.json").write_text(json.dumps(manifest))
    return output_directory


def read_stored_rows(output_directory, table_name="rules"):
    """Return a table of the only run in ``output_directory`` as dictionaries."""
    (table_directory,) = output_directory.glob(f"runs/*/{table_name}")
    return pq.read_table(table_directory).to_pylist()


def _write_table(directory, rows, column_types, labels):
    if labels:
        for item_column in [name for name in column_types if name in _LABEL_COLUMNS]:
            label_column = _LABEL_COLUMNS[item_column]
            column_types[label_column] = pa.list_(pa.string())
            for row in rows:
                row[label_column] = [labels.get(item) for item in row[item_column]]
    table = pa.Table.from_pylist(rows, pa.schema(column_types))
    directory.mkdir(parents=True)
    middle = len(rows) // 2
    for file_index, part in enumerate([table[:middle], table[middle:]]):
        pq.write_table(part, directory / f"part-{file_index}.parquet", row_group_size=5 + len(rows) // 8)
