"""Keep the rows of a span of days, and name the days that have none."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armspark.arrow import decode_dictionary, find_null_indices
from armspark.config.sections import WindowConfig
from armspark.errors import ErrorCode, InputError
from armspark.inputs import days
from armspark.inputs.steps import ValidatingStep
from armspark.model.scan_metrics import ScanMetrics
from armspark.text import format_list

_MOST_DATES = 100_000


@dataclass(frozen=True)
class Window(ValidatingStep):
    column: str
    first_day: datetime.date | None
    last_day: datetime.date | None
    require_last_day: bool
    order: str | None  # of day, month and year in text; None until it is known
    numbers_days: bool = False  # give each row the column day_number

    @staticmethod
    def from_config(config: WindowConfig, date: datetime.date | None) -> Window:
        first, last = config.resolve_date_range(date)
        order = days.order_of_format(config.format) if config.format else None
        return Window(config.column, first, last, config.require_last_day, order)

    def __str__(self) -> str:
        return f"{self.first_day or 'the start'} to {self.last_day or 'the end'}"

    def ordered_for(self, texts: Iterable[str]) -> Window:
        """Return the window that reads dates in the order that these values show."""
        return replace(
            self, order=self.order or days.order_of({days.date_part(text) for text in texts} - {""})
        )

    def choose_partitions(self, values: set[str | None], *, are_all: bool = True) -> tuple[Window, set[str]]:
        """Return the window for a partition column with these values, and the values that lie in it."""
        texts = sorted(filter(None, values))
        window = self.ordered_for(texts)
        found = {text: day for text in texts if (day := window._day_of(days.date_part(text)))}
        inside = {text for text, day in found.items() if window._holds(day)}
        if are_all and not inside:
            span = f" They run from {min(found.values())} to {max(found.values())}." if found else ""
            raise InputError(
                ErrorCode.EMPTY_WINDOW,
                f"No baskets: none of the {self.column} partitions lies in the window, {self}.{span}",
                hint="Correct --date or input.window, or wait for the load.",
                setting="input.window",
                column=self.column,
                first_day=self.first_day,
                last_day=self.last_day,
            )
        return window, inside

    def coarse_condition(self, day: str, kind: pa.DataType) -> str | None:
        """Return SQL that keeps the whole window, and lets Spark skip partitions and row groups."""
        first, last = self.first_day or datetime.date.min, self.last_day or datetime.date.max
        if pa.types.is_temporal(kind):
            bounds = [f"{day} >= DATE '{first}'"] if self.first_day else []
            bounds += [f"{day} < DATE '{last + datetime.timedelta(1)}'"] if last < datetime.date.max else []
            return f"{day} IS NULL OR {' AND '.join(bounds)}" if bounds else None
        if kind != pa.string() or self.order == "ydm":  # which looks like ISO, but does not sort by day
            return None
        is_iso = f"{day} LIKE '____-__-__%' AND substr({day}, 1, 4) BETWEEN '1000' AND '2999'"
        # Spark would merge an IS NULL with that of a table's partition filter, which Iceberg then cannot use.
        return f"coalesce(NOT ({is_iso}) OR substr({day}, 1, 10) BETWEEN '{first}' AND '{last}', true)"

    def __call__(self, batch: pa.RecordBatch, metrics: ScanMetrics) -> pa.RecordBatch:
        """Keep the rows whose column ``day`` lies in the window, and count each day's rows."""
        codes, found, rows = distinct_days(batch["day"])
        inside, numbers = np.zeros(len(rows), bool), np.zeros(len(rows), np.int32)
        usable = rows - np.bincount(codes[unusable_rows(batch)], minlength=len(rows))
        for code in np.flatnonzero(rows):
            day = self._day_of(found[code]) if code < len(found) else None
            inside[code] = day is not None and self._holds(day)
            numbers[code] = day.toordinal() if day else 0
            if day is None:
                metrics.undated_row_count += int(rows[code])
            elif inside[code] and usable[code]:
                metrics.row_counts_by_day[day] += int(usable[code])
        if self.numbers_days:
            batch = batch.append_column(
                "day_number", pa.DictionaryArray.from_arrays(codes, numbers, safe=False)
            )
        return batch if rows[inside].sum() == len(batch) else batch.filter(inside[codes])

    def validate_scan(self, metrics: ScanMetrics) -> list[str]:
        """Return the notes on days without rows, the last day's first. Raises if that day is required."""
        seen = sorted(metrics.row_counts_by_day)
        notes = []
        if self.last_day and self.last_day not in seen:
            ends = f"the data ends on {seen[-1]}" if seen else f"nor has any other day from {self}"
            notes.append(f"The window's last day, {self.last_day}, has no rows: {ends}.")
            if self.require_last_day:
                raise InputError(
                    ErrorCode.LAST_DAY_MISSING,
                    notes[0],
                    hint="input.window.require_last_day is set: run again after the load.",
                    setting="input.window.require_last_day",
                    column=self.column,
                    last_day=self.last_day,
                    latest_day_with_rows=seen[-1] if seen else None,
                )
        if seen and (gaps := list(_gaps(self.first_day or seen[0], self.last_day or seen[-1], seen))):
            notes.append(f"Days without rows: {format_list(gaps)}.")
        if undated := metrics.undated_row_count:
            notes.append(f"Rows skipped for having no {self.column}: {undated:,}.")
        return notes

    def _day_of(self, value: str | datetime.date) -> datetime.date | None:
        if isinstance(value, datetime.date):
            return value
        return days.day_of(value, self.order or "ymd") if value else None

    def _holds(self, day: datetime.date) -> bool:
        return (self.first_day or day) <= day <= (self.last_day or day)


def distinct_days(column: pa.Array) -> tuple[np.ndarray, list[Any], np.ndarray]:
    """Return each row's place among the distinct dates or date parts, those, and the rows of each.

    Null has the place after the last.
    """
    encoded = pc.dictionary_encode(column)
    if pa.types.is_date(encoded.dictionary.type):
        # Python has no year 0, and such a day lies outside any window that has a start.
        known = np.clip(encoded.dictionary.view(pa.int32()).fill_null(0), -719_162, 2_932_896)
        known = pa.array(known, pa.int32(), mask=np.asarray(encoded.dictionary.is_null()))
        codes, found = encoded.indices, known.view(pa.date32()).to_pylist()
    else:
        dates = _date_parts(encoded.dictionary)
        codes = dates.indices.take(encoded.indices) if len(dates) > 1 or dates.null_count else encoded.indices
        found = dates.dictionary.to_pylist()
    is_one_day = len(found) == 1 and not codes.null_count  # as in a partition
    codes = codes.fill_null(len(found)).to_numpy()
    rows = np.array([len(codes)]) if is_one_day else np.bincount(codes, minlength=len(found) + 1)
    return codes, found, rows


def distinct_date_parts(batches: Iterator[pa.RecordBatch]) -> Iterator[list[str]]:
    """Yield the dates that a task's first column spells, or enough values to show that they are not dates."""
    found: set[str] = set()
    for batch in batches:
        found.update(_date_parts(pc.unique(decode_dictionary(batch[0])).drop_null()).dictionary.to_pylist())
        if len(found) > _MOST_DATES:
            break
    yield sorted(found)


def unusable_rows(batch: pa.RecordBatch) -> np.ndarray:
    """Return the rows that lack a key or an item. A day of such rows has not been loaded rightly."""
    names = [name for name in batch.schema.names if name == "item" or name.startswith("key")]
    return reduce(np.union1d, (find_null_indices(batch[name]) for name in names), np.empty(0, np.int64))


def _date_parts(values: pa.Array) -> pa.DictionaryArray:
    """With its time of day each value may be distinct, but the date parts are few."""
    return pc.dictionary_encode(
        pc.struct_field(pc.extract_regex(values.cast(pa.string()), days.DATE_PART), 0)
    )


def _gaps(first: datetime.date, last: datetime.date, seen: list[datetime.date]) -> Iterator[str]:
    """Name each missing day, or both ends of a run of over a week."""
    bounds = [first.toordinal() - 1, *(day.toordinal() for day in seen), last.toordinal() + 1]
    for before, after in pairwise(bounds):
        missing = range(before + 1, after)
        if len(missing) > 7:
            yield f"{datetime.date.fromordinal(missing[0])} to {datetime.date.fromordinal(missing[-1])}"
        else:
            yield from (str(datetime.date.fromordinal(day)) for day in missing)
