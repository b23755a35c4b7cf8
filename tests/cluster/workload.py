"""The configuration that mines a generated log, and its expected itemsets according to pyfim."""

import fim

DEFAULT_MIN_COUNT = 400


def build_config(source, output, *, min_count=DEFAULT_MIN_COUNT, **sections):
    """Return a configuration as a dictionary.

    Args:
        source: The log's path, or a dictionary with keys of ``input``.
        output: The output path, or a dictionary with keys of ``output``.
        min_count: The value of ``itemsets.min_count``.
        **sections: Top-level keys to add or replace.
    """
    input_settings = source if isinstance(source, dict) else {"path": str(source)}
    output_settings = output if isinstance(output, dict) else {"path": str(output)}
    return {
        "input": {"basket": "order_id", "item": "sku", **input_settings},
        "itemsets": {"min_count": min_count},
        "rules": {"min_confidence": 0.5},
        "output": output_settings,
        **sections,
    }


def mine_with_pyfim(lines, min_count=DEFAULT_MIN_COUNT):
    """Return the frequent itemsets of the Arrow table ``lines``, in the form of ``to_itemset_counts``."""
    baskets = lines.group_by("order_id").aggregate([("sku", "list")])["sku_list"].to_pylist()
    itemsets = fim.eclat(baskets, supp=-min_count, report="a")  # a negative support is an absolute count
    return sorted((sorted(items), count) for items, count in itemsets)


def to_itemset_counts(rows):
    """Return the rows of an itemsets table as a sorted list of ``(items, freq)``."""
    return sorted((list(row["items"]), row["freq"]) for row in rows)


def sort_rows(table):
    """Return the rows of an Arrow table as dictionaries, in an order that does not depend on the table's."""
    return sorted(table.to_pylist(), key=repr)
