"""Read a product catalogue into the driver: a label for each item, and the groups that it is in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armspark.arrow import cast_or_null, decode_batch, trim_strings
from armspark.config.sections import CatalogueConfig, FrameCatalogueConfig
from armspark.engine.base import Engine
from armspark.errors import ErrorCode, InputError
from armspark.inputs.ids import NO_VALUE, as_saved, check_exact, without_words
from armspark.inputs.levels import Groups, Levels, groups_of
from armspark.inputs.opening import open_frame, open_source, origin_of
from armspark.inputs.roles import ColumnBinding, check_item_type
from armspark.inputs.selection import select_columns
from armspark.model.labels import count_label_votes, select_top_labels
from armspark.text import format_list


@dataclass(frozen=True)
class Catalogue:
    item_type: pa.DataType  # of what is mined
    labels: pa.Table | None = None  # item, label
    level_mapper: Levels | None = None
    group_mapper: Groups | None = None
    level_names: tuple[str, ...] = ()  # with groups, as are the next two
    normalized_exclusions: Mapping[str, str] = field(
        default_factory=dict
    )  # excluded numbers, such as 005, as the text 5
    hierarchy_pairs: pa.Table | None = None  # item, level: the pairs of items and groups that one row has
    substitute_groups: pa.Table | None = None  # item, level: the group in which substitutes are sought
    items: pa.Array | None = None  # the distinct ones, as they are mined: with ``level``, the groups


def read_catalogue(
    engine: Engine,
    config: CatalogueConfig,
    item: pa.DataType,
    exclude: Sequence[str],
    is_typed_text: bool,
    within: str | None = None,
) -> Catalogue:
    """Read the catalogue for a log whose items have this type. Excluded items get no level."""
    columns = _read_columns(engine, config, within)
    if pa.types.is_string((ids := columns[config.item]).type):
        wholes = as_saved(ids, config.item, origin_of(config))
        # A log that is not CSV may itself hold the text 101.0, so both spellings are kept for it.
        again = np.flatnonzero(pc.not_equal(ids, wholes).fill_null(False) if is_typed_text else [])
        columns = {name: pa.concat_arrays([values, values.take(again)]) for name, values in columns.items()}
        columns[config.item] = pa.concat_arrays([wholes, ids.take(again)])
    elif pa.types.is_floating(ids.type):
        check_exact(ids, config.item)
        columns[config.item] = cast_or_null(ids, pa.int64())
    items = cast_or_null(columns[config.item], item)
    labels = _joined_labels([columns[name] for name in config.label]) if config.label else None
    excluded = cast_or_null(pa.array(exclude, pa.string()), item).drop_null()
    origin, mapping, has_groups = origin_of(config), None, bool(config.levels and not within)
    if has_groups:
        items, excluded = items.cast(pa.string()), excluded.cast(pa.string())
    if config.level:
        levels = _group_values(columns, config.level, origin, "catalogue.level", keep_null_tokens=True)
        pairs = _one_level_each(items, levels, origin, config.level, "catalogue.level")
        mapped = pairs.filter(pc.invert(pc.is_in(pairs["item"], excluded)))
        of_items = pa.concat_arrays([*mapped["level"].chunks, pa.nulls(len(excluded), levels.type)])
        known = pa.concat_arrays([*mapped["item"].chunks, excluded])
        items, mapping = levels, Levels(config.level, known, of_items.dictionary_encode())
    if labels is not None:
        labels = (
            _labels_of_levels(items, labels)
            if mapping
            else select_top_labels([count_label_votes(items, labels)])
        )
    catalogue = Catalogue(items.type, labels, mapping, items=items.unique().drop_null())
    if within:
        values = _group_values(columns, within, origin, "substitutes.within")
        return replace(
            catalogue, substitute_groups=_one_level_each(items, values, origin, within, "substitutes.within")
        )
    if not has_groups:
        return catalogue
    texts = cast_or_null(pa.array(exclude, pa.string()), item).cast(pa.string()).to_pylist()
    respelt = {name: text for name, text in zip(exclude, texts, strict=True) if text}
    return _with_groups(replace(catalogue, normalized_exclusions=respelt), config, columns, items, excluded)


def _with_groups(
    catalogue: Catalogue,
    config: CatalogueConfig,
    columns: Mapping[str, pa.Array],
    items: pa.Array,
    excluded: pa.Array,
) -> Catalogue:
    origin, setting, names = origin_of(config), "catalogue.levels", {}
    for column in config.levels:
        values = _group_values(columns, column, origin, setting).cast(pa.string())
        names[column] = pc.binary_join_element_wise(f"{column}=", values, "")
    levels = {column: _one_level_each(items, own, origin, column, setting) for column, own in names.items()}
    related = (_distinct_pairs(*pair) for pair in combinations(names.values(), 2))
    return replace(
        catalogue,
        group_mapper=groups_of(levels, excluded),
        level_names=config.level_names,
        hierarchy_pairs=pa.concat_tables([*levels.values(), *related]),
    )


def _group_values(
    columns: Mapping[str, pa.Array], column: str, origin: str, setting: str, *, keep_null_tokens: bool = False
) -> pa.Array:
    """Return a column of groups. Text such as N/A is null, unless ``keep_null_tokens`` makes it a group."""
    values = columns[column]
    if pa.types.is_string(values.type):
        values = as_saved(trim_strings(values), column, origin)
        values = values if keep_null_tokens else without_words(values, pa.array(NO_VALUE))
    elif pa.types.is_floating(values.type) and pc.all(pc.equal(values, pc.round(values))).as_py():
        check_exact(values, column)  # pandas holds whole numbers as floats beside a gap
        values = values.cast(pa.int64())
    check_item_type(values.type, column, setting)
    return values


def _distinct_pairs(items: pa.Array, levels: pa.Array) -> pa.Table:
    return pa.table({"item": items, "level": levels}).drop_null().group_by(["item", "level"]).aggregate([])


def describe_unmatched_labels(labels: pa.Table | None, items: pa.Array) -> list[str]:
    """Return a note if the catalogue's labels name none of the frequent items."""
    if labels is None or not len(items) or pc.is_in(items, labels["item"].combine_chunks()).true_count:
        return []
    return [
        "The catalogue has a label for none of the frequent items, such as "
        f"{format_list(items[:3].to_pylist())}. "
        "Check that catalogue.item has the same values as the input, and that catalogue.label is not blank."
    ]


def _read_columns(engine: Engine, config: CatalogueConfig, within: str | None) -> dict[str, pa.Array]:
    keys = {config.item: "catalogue.item"} | dict.fromkeys(config.label, "catalogue.label")
    keys |= {config.level: "catalogue.level"} if config.level else {}
    keys |= {within: "substitutes.within"} if within else dict.fromkeys(config.levels, "catalogue.levels")
    if isinstance(config, FrameCatalogueConfig):
        source = open_frame(engine, config.frame)
    else:
        source, _ = open_source(engine, config, "catalogue", list(keys))
    spelt = [source.names.spelt(name, key) for name, key in keys.items()]
    rows = select_columns(
        engine,
        source,
        [ColumnBinding(f"column_{at}", name, "catalogue", name) for at, name in enumerate(spelt)],
    )
    if nested := [
        name for name, kind in zip(spelt, rows.schema.types, strict=True) if pa.types.is_nested(kind)
    ]:
        settings = dict(zip(spelt, keys.values(), strict=True))
        raise InputError(
            ErrorCode.INVALID_COLUMN_TYPE,
            f"{settings[nested[0]]}: the catalogue's column {nested[0]} holds several values in a row.",
            hint="Name a column with one value in each row.",
            setting=settings[nested[0]],
            column=nested[0],
            origin=origin_of(config),
        )
    table = pa.Table.from_batches(map(decode_batch, rows.batches.collect()), rows.schema)
    return {name: column.combine_chunks() for name, column in zip(keys, table.columns, strict=True)}


def _joined_labels(parts: Sequence[pa.Array]) -> pa.Array:
    labels, *others = (trim_strings(part.cast(pa.string())) for part in parts)
    for other in others:
        labels = pc.coalesce(pc.binary_join_element_wise(labels, other, " "), labels, other)
    return labels


def _labels_of_levels(levels: pa.Array, labels: pa.Array) -> pa.Table:
    """A label names the levels if it is one for each. Labels of single products would mislead."""
    pairs = pa.table({"item": levels, "label": labels}).drop_null().group_by(["item", "label"]).aggregate([])
    if pc.count_distinct(pairs["item"]).as_py() == len(pairs):
        return pairs
    distinct = pc.unique(levels).drop_null()
    return pa.table({"item": distinct, "label": distinct.cast(pa.string())})


def _one_level_each(items: pa.Array, levels: pa.Array, origin: str, column: str, setting: str) -> pa.Table:
    pairs = _distinct_pairs(items, levels)
    counts = pc.value_counts(pairs["item"])
    twice = counts.field("values").filter(pc.greater(counts.field("counts"), 1)).sort()
    if len(twice):
        found = pairs.filter(pc.equal(pairs["item"], twice[0]))["level"].sort().to_pylist()
        others = f" So have {len(twice) - 1:,} more items." if len(twice) > 1 else ""
        raise InputError(
            ErrorCode.CATALOGUE_CONFLICT,
            f"{origin}: the item {format_list([twice[0].as_py()])} has more than one {column}: "
            f"{format_list(found, 5)}.{others}",
            hint=f"Give each item one {column}, or choose another {setting}.",
            setting=setting,
            origin=origin,
            column=column,
            value=twice[0].as_py(),
            count=len(twice),
        )
    return pairs
