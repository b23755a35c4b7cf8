"""The step that gives each line the first day of its period."""

import datetime
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from armspark.arrow import replace_column
from armspark.inputs import days
from armspark.inputs.ids import NO_VALUE
from armspark.inputs.window import distinct_days
from armspark.model.baskets import NO_PERIOD
from armspark.model.scan_metrics import ScanMetrics

_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_EPOCH = datetime.date(1970, 1, 1)


@dataclass(frozen=True)
class Periods:
    by: str
    order: str  # of day, month and year in text

    def __call__(self, batch: pa.RecordBatch, _: ScanMetrics) -> pa.RecordBatch:
        codes, found, rows = distinct_days(batch["period"])
        firsts = np.full(len(rows), NO_PERIOD, np.int32)
        for code in np.flatnonzero(rows[: len(found)]):
            if (date := found[code]) and date not in NO_VALUE:
                day = days.day_of(date, self.order, "period") if isinstance(date, str) else date
                firsts[code] = (self._first_day(day) - _EPOCH).days
        return replace_column(batch, "period", pa.DictionaryArray.from_arrays(codes, firsts, safe=False))

    def _first_day(self, day: datetime.date) -> datetime.date:
        if self.by in _MONTHS:
            return datetime.date(day.year, day.month - (day.month - 1) % _MONTHS[self.by], 1)
        return day - datetime.timedelta(day.weekday() if self.by == "week" else 0)
