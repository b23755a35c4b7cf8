"""Recommend for one basket at a time, from any number of threads, with the job's index and kernel.

A call takes tens of microseconds, so its path uses plain Python values and no Arrow functions.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Collection, Container, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from numbers import Integral
from typing import Any

import pyarrow as pa

from armspark.arrow import concat_batches
from armspark.engine.embedded import EmbeddedEngine
from armspark.errors import ConfigError, ErrorCode
from armspark.kernels.recommend.top_k import SingleBasketSelector
from armspark.measures import MEASURES
from armspark.model.vocabulary import Vocabulary
from armspark.recommend.index import build_rule_index
from armspark.recommend.item_groups import load_item_groups
from armspark.recommend.shards import EMPTY_RULE_BATCH, RuleShard, encode_rule_batches
from armspark.recommend.stored import has_bestsellers, read_rules_with_measure, validate_bestseller_fill
from armspark.store.itemset_reader import load_vocabulary
from armspark.store.manifest import MiningManifest
from armspark.store.runs import Run

logger = logging.getLogger(__name__)

RecommendationRow = dict[str, Any]

_FILL_MODES = ("none", "bestsellers")
# What str() returns for the null objects of Python, NumPy and pandas. Unlike the null tokens of input files,
# these never apply to a string: the string "nan" is an item.
_NULL_OBJECT_TEXTS = ("None", "nan", "<NA>", "NaT")
_ISO_DATE_LENGTH = len("YYYY-MM-DD")


class OnlineRecommender:
    """Implements ``armspark.load(...).recommend``.

    Items and segment values are matched by their text, so 7 is the item "7", but not "007".

    Args:
        run: A run of ``mine`` or ``rules``.
        catalogue_path: The catalogue's file, if the run has groups and the file has moved.

    Raises:
        InputError: If the run has groups, and the catalogue cannot be read.
    """

    def __init__(self, run: Run[MiningManifest], catalogue_path: str | None) -> None:
        vocabulary = load_vocabulary(run)
        self._run = run
        self._vocabulary = vocabulary
        self._lock = threading.Lock()
        self._indexes_by_measure: dict[str, _OnlineIndex] = {}
        self._item_groups = load_item_groups(run, catalogue_path)
        self._has_levels = bool(run.level_names)

        self._item_texts = [_to_text(item) for item in vocabulary.items.to_pylist()]
        # For each segment, its entries by the item's text.
        self._entries_by_segment: list[dict[str | None, int]] = [{} for _ in range(len(vocabulary.segments))]
        entry_keys = zip(vocabulary.segment_ids.tolist(), vocabulary.item_ids.tolist(), strict=True)
        for entry, (segment_id, item_id) in enumerate(entry_keys):
            self._entries_by_segment[segment_id][self._item_texts[item_id]] = entry

        segments = vocabulary.segments
        self._segment_column_names = segments.schema.names
        self._is_date_column = [pa.types.is_date(data_type) for data_type in segments.schema.types]
        text_columns = [map(_to_text, column.to_pylist()) for column in segments.columns]
        segment_keys = zip(*text_columns, strict=True)
        self._segment_ids_by_key = {key: segment_id for segment_id, key in enumerate(segment_keys)}

    def recommend_items(
        self, basket: Iterable[Any], k: int, by: str, fill: str, exclude: Iterable[Any] | None, segment: Any
    ) -> list[RecommendationRow]:
        """Return the rows that the recommend job would write for one basket, without its key.

        Args:
            basket: The basket's items. An item that the run does not know is ignored.
            k: Maximum number of rows.
            by: The measure that ranks the rules. The first call with each measure builds an index.
            fill: ``"bestsellers"`` fills a short list with best-sellers, and ``"none"`` does not.
            exclude: Items that must not be recommended.
            segment: The basket's segment: a value, or a mapping from column name to value. None if the run
                has no segments. An unknown segment gets no rows.

        Raises:
            ConfigError: If an argument is invalid, or does not suit the run.
        """
        _validate_arguments(basket, k, fill, exclude)
        should_fill = fill == "bestsellers"
        if should_fill:
            validate_bestseller_fill(self._run)
        index = self._indexes_by_measure.get(by) or self._load_index(by)
        segment_id = self._find_segment_id(segment)
        if segment_id is None:
            return []

        entries_by_text = self._entries_by_segment[segment_id]
        item_texts = self._get_mined_item_texts(basket, entries_by_text)
        entries = {entries_by_text[text] for text in item_texts if text in entries_by_text}
        excluded_texts: Container[str | None] = ()
        if exclude is not None:
            excluded_texts = {_to_lookup_key(item, entries_by_text) for item in exclude}
        return index.recommend_items(entries, segment_id, int(k), should_fill, excluded_texts)

    def _get_mined_item_texts(self, basket: Iterable[Any], known_texts: Container[Any]) -> list[str | None]:
        """Return the basket as it is mined: its items, their groups (``level``) or both (``levels``)."""
        item_groups = self._item_groups
        if item_groups is None:
            return [_to_lookup_key(item, known_texts) for item in basket]

        texts: list[str | None] = []
        for item in basket:
            group_names = item_groups.get(item)
            if group_names is None:
                group_names = item_groups.get(_to_lookup_key(item, item_groups), [])
            texts += group_names
            if self._has_levels:
                texts.append(_to_lookup_key(item, known_texts))
        return texts

    def _find_segment_id(self, segment: Any) -> int | None:
        """Return the id of the segment that the argument names, or None if the run does not have it."""
        column_names = self._segment_column_names
        if segment is None:
            if column_names:
                raise self._create_segment_error(segment)
            return 0

        if isinstance(segment, Mapping):
            if segment.keys() != set(column_names):
                raise self._create_segment_error(segment)
            values = [segment[name] for name in column_names]
        elif len(column_names) == 1:
            values = [segment]
        else:
            raise self._create_segment_error(segment)

        key = []
        for value, is_date in zip(values, self._is_date_column, strict=True):
            text = _to_text(value)
            if is_date and text is not None:
                text = text[:_ISO_DATE_LENGTH]  # pandas represents a date as a timestamp at midnight
            key.append(text)
        return self._segment_ids_by_key.get(tuple(key))

    def _create_segment_error(self, segment: Any) -> ConfigError:
        column_names = self._segment_column_names
        if column_names:
            example = ", ".join(f"{name!r}: ..." for name in column_names)
            hint = f"Pass the basket's segment, as segment={{{example}}}."
        else:
            hint = "The run has no segments, so omit the argument."
        return ConfigError(
            ErrorCode.SEGMENT_REQUIRED if segment is None else ErrorCode.INVALID_ARGUMENT,
            f"segment={segment!r} does not match the segment columns of {self._run.path}.",
            hint=hint,
            setting="segment",
            value=segment,
            path=self._run.path,
        )

    def _load_index(self, measure_name: str) -> _OnlineIndex:
        """Return the index for a measure. One thread builds it, while any others wait."""
        if measure_name not in MEASURES:
            raise ConfigError(
                ErrorCode.INVALID_ARGUMENT,
                f"by={measure_name!r} is not a measure.",
                hint=f"Choose one of {', '.join(MEASURES)}.",
                setting="by",
                value=measure_name,
            )
        with self._lock:
            if measure_name not in self._indexes_by_measure:
                logger.debug("Indexing the rules of %s by %s", self._run.redacted_path, measure_name)
                self._indexes_by_measure[measure_name] = _OnlineIndex(
                    self._run, self._vocabulary, self._item_texts, measure_name
                )
            return self._indexes_by_measure[measure_name]


class _OnlineIndex:
    """One index of all the rules, ranked by one measure, and of the best-sellers below them.

    Args:
        run: A run of ``mine`` or ``rules``.
        vocabulary: The run's vocabulary.
        item_texts: The text of each of ``vocabulary.items``.
        measure_name: The measure that ranks the rules.
    """

    def __init__(
        self,
        run: Run[MiningManifest],
        vocabulary: Vocabulary,
        item_texts: list[str | None],
        measure_name: str,
    ) -> None:
        with ExitStack() as cleanup:
            stored_batches = read_rules_with_measure(EmbeddedEngine(), run, measure_name, cleanup)
            encode = partial(encode_rule_batches, vocabulary, measure_name)
            encoded_batches = stored_batches.map_partitions(encode).collect()
        shard = RuleShard(vocabulary, concat_batches(encoded_batches or [EMPTY_RULE_BATCH]))
        index = build_rule_index(shard, fill=has_bestsellers(run), level_names=run.level_names)
        self._create_selector = partial(SingleBasketSelector, index.trie, index.candidates)
        self._thread_state = threading.local()

        # By item id.
        self._items = vocabulary.items.to_pylist()
        self._item_texts = item_texts
        self._labels = None if vocabulary.labels is None else vocabulary.labels.to_pylist()

        # By candidate id. A best-seller's antecedent is empty.
        antecedents = index.candidate_rows["antecedent"]
        self._item_ids = _to_memoryview(index.candidate_rows["item"])
        self._scores = _to_memoryview(index.candidate_rows["score"])
        self._antecedent_offsets = _to_memoryview(antecedents.offsets)
        self._antecedent_item_ids = _to_memoryview(antecedents.values)

    def recommend_items(
        self,
        entries: Collection[int],
        segment_id: int,
        k: int,
        should_fill: bool,
        excluded_texts: Container[str | None],
    ) -> list[RecommendationRow]:
        """Return one basket's rows, best first.

        Args:
            entries: The basket's distinct entries.
            segment_id: The basket's segment.
            k: Maximum number of rows.
            should_fill: Best-sellers may follow the recommendations of the rules.
            excluded_texts: The texts of the items that must not be recommended.
        """
        selector = getattr(self._thread_state, "selector", None)
        if selector is None:
            selector = self._create_selector()
            self._thread_state.selector = selector

        offsets = self._antecedent_offsets
        # Excluded items take up ranks, so the list doubles until k others remain or the candidates run out.
        requested_count = k
        while True:
            candidates = selector.select_top_k(entries, segment_id, requested_count)
            if not should_fill:
                candidates = [
                    candidate for candidate in candidates if offsets[candidate] < offsets[candidate + 1]
                ]
            allowed_candidates = [
                candidate
                for candidate in candidates
                if self._item_texts[self._item_ids[candidate]] not in excluded_texts
            ]
            if len(allowed_candidates) >= k or len(candidates) < requested_count:
                break
            requested_count *= 2
        return [self._build_row(rank, candidate) for rank, candidate in enumerate(allowed_candidates[:k], 1)]

    def _build_row(self, rank: int, candidate_id: int) -> RecommendationRow:
        item_id = self._item_ids[candidate_id]
        offsets = self._antecedent_offsets
        antecedent_ids = self._antecedent_item_ids[offsets[candidate_id] : offsets[candidate_id + 1]]
        items = self._items
        row = {
            "item": items[item_id],
            "rank": rank,
            "score": self._scores[candidate_id] if antecedent_ids else None,
            "antecedent": [items[index] for index in antecedent_ids] or None,
        }
        labels = self._labels
        if labels is not None:
            row["item_label"] = labels[item_id]
            row["antecedent_labels"] = [labels[index] for index in antecedent_ids] or None
        return row


def _validate_arguments(basket: object, k: object, fill: object, exclude: object) -> None:
    if isinstance(basket, str | bytes):
        raise _create_item_list_error("basket", basket)
    if isinstance(exclude, str | bytes):
        raise _create_item_list_error("exclude", exclude)
    if not isinstance(k, Integral) or k <= 0:
        raise ConfigError(
            ErrorCode.INVALID_ARGUMENT, f"k={k!r} must be 1 or more, and an integer.", setting="k", value=k
        )
    if fill not in _FILL_MODES:
        raise ConfigError(
            ErrorCode.INVALID_ARGUMENT,
            f"fill={fill!r} must be 'none' or 'bestsellers'.",
            setting="fill",
            value=fill,
        )


def _create_item_list_error(argument_name: str, value: str | bytes) -> ConfigError:
    return ConfigError(
        ErrorCode.INVALID_ARGUMENT,
        f"{argument_name}={value!r} must be a list of items, not a string.",
        hint="Write one item as ['gin'].",
        setting=argument_name,
        value=value,
    )


def _to_memoryview(numbers: pa.Array) -> Any:
    """Return a view whose elements are Python numbers. It is several times as fast to index as an array."""
    return memoryview(numbers.to_numpy(zero_copy_only=False))


def _to_text(value: object) -> str | None:
    """Return the text by which an item or a segment value is matched, or None for a null object."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # pandas converts an integer column that has nulls to floats
    text = str(value)
    return None if text in _NULL_OBJECT_TEXTS else text


def _to_lookup_key(value: object, known_texts: Container[Any]) -> str | None:
    """Return a value's text. If that is not in ``known_texts``, trim it, as the jobs trim text in files."""
    text = _to_text(value)
    if text is None or text in known_texts:
        return text
    return text.strip()
