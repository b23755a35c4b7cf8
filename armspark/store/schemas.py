"""The names and schemas of the published tables.

The ``build_*_schema`` functions share these parameters:

- ``item_type``: the type of one item.
- ``segment_schema``: the columns of ``input.segment_by``. They are the first columns of the table.
- ``is_labelled``: whether the table ends with a label column for each of its item columns.

They raise ``ConfigError`` if a segment column has the name of another column, in any letter case.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from armspark.config.aggregate_spec import AggregateSpec
from armspark.errors import ConfigError, ErrorCode
from armspark.measures import DEFAULT_MEASURE_NAMES, get_measure

if TYPE_CHECKING:
    from armspark.config.sections import BasketsConfig, RulesConfig

ITEMSETS_TABLE = "itemsets"
RULES_TABLE = "rules"
RECOMMENDATIONS_TABLE = "recommendations"
TREND_TABLE = "trend"
AGGREGATES_TABLE = "sums"
SUBSTITUTES_TABLE = "substitutes"
SUMMARY_FILE = "summary.json"

RULE_SIDES = ("antecedent", "consequent")
RULE_COUNT_COLUMNS = ("freq", "antecedent_freq", "consequent_freq", "baskets")
# The label column of each item column.
LABEL_COLUMNS = {
    "items": "item_labels",
    "antecedent": "antecedent_labels",
    "consequent": "consequent_labels",
    "given": "given_label",
    "item": "item_label",
}


def build_itemsets_schema(
    item_type: pa.DataType,
    segment_schema: pa.Schema,
    *,
    is_labelled: bool,
    aggregate_columns: Sequence[str] = (),
) -> pa.Schema:
    """Return the schema of the itemsets table. The measures in ``aggregate_columns`` follow ``support``."""
    column_types = {
        "items": pa.list_(item_type),
        "size": pa.int32(),
        **_get_measure_types(["freq", "support", *aggregate_columns]),
    }
    return _build_schema(segment_schema, column_types, is_labelled=is_labelled)


def build_rules_schema(
    item_type: pa.DataType, segment_schema: pa.Schema, *, is_labelled: bool, measures: Sequence[str] = ()
) -> pa.Schema:
    """Return the schema of the rules table: the sides, the counts, the default measures and ``measures``."""
    column_types = {
        **dict.fromkeys(RULE_SIDES, pa.list_(item_type)),
        **_get_measure_types([*RULE_COUNT_COLUMNS, *DEFAULT_MEASURE_NAMES, *measures]),
    }
    return _build_schema(segment_schema, column_types, is_labelled=is_labelled)


def build_trend_schema(item_type: pa.DataType, segment_schema: pa.Schema) -> pa.Schema:
    """Return the schema of the trend table, which has one row for each itemset and period."""
    column_types = {
        "items": pa.list_(item_type),
        "period": pa.date32(),
        **_get_measure_types(["freq", "baskets"]),
    }
    return _build_schema(segment_schema, column_types, is_labelled=False)


def build_aggregates_schema(item_type: pa.DataType, segment_schema: pa.Schema) -> pa.Schema:
    """Return the schema of the table that stores ``ItemsetAggregates`` for a later ``rules`` job."""
    column_types = {
        "items": pa.list_(item_type),
        "freq": pa.int64(),
        "_cells": pa.list_(pa.int64()),
        "_periods": pa.list_(pa.date32()),
    }
    return _build_schema(segment_schema, column_types, is_labelled=False)


def build_substitutes_schema(
    item_type: pa.DataType, group_type: pa.DataType, segment_schema: pa.Schema, *, is_labelled: bool
) -> pa.Schema:
    """Return the schema of the substitutes table, whose ``group`` column has the type ``group_type``."""
    column_types = {
        "items": pa.list_(item_type),
        "group": group_type,
        **_get_measure_types(["freq", "expected", "ratio", "customers"]),
    }
    return _build_schema(segment_schema, column_types, is_labelled=is_labelled)


def build_recommendations_schema(
    key_fields: Sequence[pa.Field], item_type: pa.DataType, *, is_labelled: bool
) -> pa.Schema:
    """Return the schema of the recommendations table, which starts with ``key_fields``.

    Raises:
        ConfigError: If two columns have the same name, in any letter case.
    """
    column_types = {
        "item": item_type,
        "rank": pa.int32(),
        "score": pa.float64(),
        "antecedent": pa.list_(item_type),
    }
    if is_labelled:
        column_types[LABEL_COLUMNS["item"]] = pa.string()
        column_types[LABEL_COLUMNS["antecedent"]] = pa.list_(pa.string())
    schema = pa.schema([*key_fields, *column_types.items()])

    name_counts = Counter(name.lower() for name in schema.names)
    for name, count in name_counts.most_common():
        if count > 1:
            raise ConfigError(
                ErrorCode.RESERVED_COLUMN_NAME,
                f"recommend.input: the recommendations table already has a column {name!r}, "
                "so a basket or segment column cannot have that name.",
                hint="Rename the column in recommend.input, as in {expr: rank AS store_rank}.",
                setting="recommend.input",
                column=name,
            )
    return schema


def validate_segment_names(
    segment_schema: pa.Schema, config: BasketsConfig, rules: RulesConfig | None, *, is_labelled: bool
) -> None:
    """Check the names of the segment columns before mining, by building the schemas of the run's tables.

    Args:
        segment_schema: The columns of ``input.segment_by``.
        config: Decides which aggregated measures the tables have, and whether there is a trend table.
        rules: The ``rules`` settings, or None for a run without rules.
        is_labelled: Whether the tables have label columns.

    Raises:
        ConfigError: If a segment column has the name of another column of any table.
    """
    has_value = bool(config.value)
    # The number of bands does not affect the columns.
    aggregate_spec = AggregateSpec(customer=bool(config.customer), value=has_value, bands=int(has_value))
    measure_names = aggregate_spec.rule_columns
    if rules:
        measure_names += rules.measures

    item_type = pa.string()  # any type gives the same names
    build_itemsets_schema(item_type, segment_schema, is_labelled=is_labelled)
    build_rules_schema(item_type, segment_schema, is_labelled=is_labelled, measures=measure_names)
    if config.period:
        build_trend_schema(item_type, segment_schema)


def get_item_columns(column_names: Sequence[str]) -> tuple[str, ...]:
    """Return the names of the item columns of the itemsets or rules table that has ``column_names``."""
    if "antecedent_freq" in column_names:
        return RULE_SIDES
    return ("items",)


def get_segment_columns(column_names: Sequence[str]) -> list[str]:
    """Return the names of the segment columns: those of ``column_names`` before the first item column."""
    first_item_column = get_item_columns(column_names)[0]
    return list(column_names[: column_names.index(first_item_column)])


def _get_measure_types(measure_names: Sequence[str]) -> dict[str, pa.DataType]:
    return {name: pa.int64() if get_measure(name).is_integer else pa.float64() for name in measure_names}


def _build_schema(
    segment_schema: pa.Schema, column_types: Mapping[str, pa.DataType], *, is_labelled: bool
) -> pa.Schema:
    """Return a schema of the segment columns, then ``column_types``, then any label columns."""
    output_types = dict(column_types)
    if is_labelled:
        for name in column_types:
            if name in LABEL_COLUMNS:
                output_types[LABEL_COLUMNS[name]] = pa.list_(pa.string())

    for name in segment_schema.names:
        if name.lower() in output_types:
            raise ConfigError(
                ErrorCode.RESERVED_COLUMN_NAME,
                f"input.segment_by: the output already has a column {name.lower()!r}.",
                hint=f"Rename the column, as in segment_by: {{expr: {name} AS segment_{name.lower()}}}.",
                setting="input.segment_by",
                column=name,
            )
    return pa.schema([*segment_schema, *output_types.items()])
