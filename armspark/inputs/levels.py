"""The catalogue's groups of items: in place of the items with ``level``, or beside them with ``levels``."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armspark.arrow import replace_column
from armspark.errors import ErrorCode, InputError
from armspark.inputs.steps import ValidatingStep
from armspark.kernels.arrays import Int32Array, downcast_integers
from armspark.kernels.lists import deduplicate_lists
from armspark.model.baskets import Baskets
from armspark.model.encoding import encode_column
from armspark.model.scan_metrics import ScanMetrics
from armspark.text import format_list

_MOST_NAMED = 1000  # unmapped items that one batch reports by name


@dataclass(frozen=True)
class Levels(ValidatingStep):
    """A step that replaces each item by its level."""

    column: str
    items: pa.Array
    item_levels: pa.DictionaryArray  # of each item; null for one that is excluded

    def __call__(self, batch: pa.RecordBatch, metrics: ScanMetrics) -> pa.RecordBatch:
        items = pc.dictionary_encode(batch["item"])
        levels = self.item_levels.take(_looked_up(items, self.items, metrics)).take(items.indices)
        metrics.mapped_item_count += len(levels) - levels.null_count
        return replace_column(batch, "item", levels)

    def validate_scan(self, metrics: ScanMetrics) -> list[str]:
        return _on_unmapped(metrics, "skipped", self.column, self.items)


@dataclass(frozen=True)
class Groups(ValidatingStep):
    """A step that makes the items text. Their groups are added later, once to each whole basket."""

    columns: Sequence[str]
    items: pa.Array
    group_names: pa.Array  # of the groups: column=value
    group_indices: Int32Array  # item x column: a position in ``names``, or -1

    def __call__(self, batch: pa.RecordBatch, _: ScanMetrics) -> pa.RecordBatch:
        items = pc.dictionary_encode(batch["item"])
        texts = pa.DictionaryArray.from_arrays(items.indices, items.dictionary.cast(pa.string()), safe=False)
        return replace_column(batch, "item", texts)

    def validate_scan(self, metrics: ScanMetrics) -> list[str]:
        return _on_unmapped(metrics, "mined without groups", " or ".join(self.columns), self.items)

    def add_groups(self, baskets: Baskets) -> Baskets:
        for column in self.columns:
            if len(alike := baskets.items.filter(pc.starts_with(baskets.items, f"{column}="))):
                raise InputError(
                    ErrorCode.CATALOGUE_CONFLICT,
                    f"catalogue.levels: the input has the item {format_list(alike[:1].to_pylist())}, which "
                    f"starts with {column}=, as the names of that level's groups do.",
                    hint=f"Rename the catalogue's column {column}.",
                    setting="catalogue.levels",
                    column=column,
                    value=alike[0].as_py(),
                )
        lines = pa.DictionaryArray.from_arrays(baskets.item_codes, baskets.items, safe=False)
        metrics = ScanMetrics()
        places = _looked_up(lines, self.items, metrics)
        metrics.mapped_item_count = len(places) - places.null_count
        baskets.metrics.add(metrics)
        width, own = len(self.columns) + 1, len(baskets.items)
        # Each line becomes its item and then its groups.
        codes = np.full((own, width), -1, np.int32)
        codes[:, 0], groups = np.arange(own), self.group_indices[places.drop_null().to_numpy()]
        codes[np.asarray(places.is_valid()), 1:] = np.where(groups < 0, -1, groups + own)
        items, values = pa.concat_arrays([baskets.items, self.group_names]), baskets.line_values
        offsets, codes, values = deduplicate_lists(
            baskets.offsets * width,
            codes.take(baskets.item_codes, axis=0).reshape(-1),
            None if values is None else values.repeat(width),
            len(items),
        )
        return replace(
            baskets,
            sizes=np.diff(offsets),
            item_codes=codes,
            items=items,
            line_values=values,
            ungrouped_sizes=downcast_integers(baskets.sizes),
        )


def groups_of(levels: dict[str, pa.Table], excluded: pa.Array) -> Groups:
    """Take each column's table of ``item`` and ``level``, all text. An excluded item adds no group."""
    items = pc.unique(pa.chunked_array([excluded, *(c for t in levels.values() for c in t["item"].chunks)]))
    of_items = [t["level"].take(pc.index_in(items, t["item"].combine_chunks())) for t in levels.values()]
    codes, names = encode_column(pa.chunked_array([c for each in of_items for c in each.chunks], pa.string()))
    groups = codes.reshape(len(levels), len(items)).T.copy()
    groups[np.asarray(pc.is_in(items, excluded))] = -1
    return Groups(list(levels), items, names, groups)


def _looked_up(items: pa.DictionaryArray, known: pa.Array, metrics: ScanMetrics) -> pa.Array:
    """Return the place of each of the dictionary's items among the known ones, and count the others."""
    places = pc.index_in(items.dictionary, known)
    is_unmapped = pc.and_(places.is_null(), items.dictionary.is_valid())
    if is_unmapped.true_count:
        unmapped = items.indices.filter(is_unmapped.take(items.indices))
        names = items.dictionary.take(pc.unique(unmapped))
        metrics.unmapped_line_count += len(unmapped)
        metrics.truncated_sample_count += len(names) > _MOST_NAMED
        metrics.unmapped_items.update(names.sort()[:_MOST_NAMED].to_pylist())
    return places


def _on_unmapped(metrics: ScanMetrics, fate: str, column: str, known: pa.Array) -> list[str]:
    names = sorted(metrics.unmapped_items)
    if not names:
        return []
    if not metrics.mapped_item_count:
        raise create_unmapped_items_error(column, names, known)
    count = f"{'over ' if metrics.truncated_sample_count else ''}{len(names):,}"
    return [
        f"Unmapped items, {fate} because the catalogue has no {column} for them: {count}, "
        f"on {metrics.unmapped_line_count:,} of the lines ({format_list(names, 5)})."
    ]


def create_unmapped_items_error(column: str, in_log: Sequence[object], known: pa.Array) -> InputError:
    catalogue_items = known[:3].to_pylist()
    return InputError(
        ErrorCode.CATALOGUE_MISMATCH,
        f"The catalogue has a {column} for none of the input's items. "
        f"The input has {format_list(in_log, 3)}; "
        f"the catalogue has {format_list(catalogue_items) or 'none'}.",
        hint="Correct catalogue.item.",
        setting="catalogue.item",
        column=column,
        input_items=list(in_log[:3]),
        catalogue_items=catalogue_items,
    )
