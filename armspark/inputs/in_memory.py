"""A pandas or Polars data frame, or an Arrow table, as a source."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from armspark.arrow import cast_to_type, normalize_type
from armspark.engine.base import Engine, LazyTable
from armspark.errors import ErrorCode, InputError
from armspark.inputs.ids import refuse_nanosecond_keys
from armspark.inputs.names import FILE, ROW, ColumnResolver
from armspark.inputs.source import MOST_TASK_LINES, Source, Wanted

BATCH_ROWS = 1 << 18


def detect_frame_library(data: object) -> str:
    """Return the package that a data frame's class, or one that it extends, comes from."""
    packages = (kind.__module__.partition(".")[0] for kind in type(data).__mro__)
    return next((name for name in packages if name in ("pandas", "polars", "pyspark")), "pyarrow")


def is_frame(data: object) -> bool:
    return isinstance(data, pa.Table) or (
        detect_frame_library(data) != "pyarrow" and hasattr(data, "columns")
    )


class InMemory(Source):
    origin = "the DataFrame"

    def __init__(self, engine: Engine, data: Any) -> None:
        self._engine, self._is_pandas = engine, detect_frame_library(data) == "pandas"
        data = data.collect() if detect_frame_library(data) == "polars" and hasattr(data, "collect") else data
        if self._is_pandas and hasattr(data, "columns"):
            # A pivot leaves the basket key in the index.
            index = [name for name in data.index.names if name is not None and name not in data.columns]
            self._data = data.reset_index(index) if index else data
            self.not_items = list(map(str, index))
            columns = list(map(str, self._data.columns))
        elif hasattr(data, "__arrow_c_stream__") and not self._is_pandas:
            self._data = pa.table(data)
            columns = self._data.column_names
        else:
            raise InputError(
                ErrorCode.UNSUPPORTED_FORMAT,
                f"armspark.mine cannot read a {type(data).__name__}.",
                hint="Pass a DataFrame of Spark, pandas or Polars, an Arrow table or a path. For lists of "
                'items: pd.DataFrame({"items": lists}), with layout="baskets" and item="items".',
                data_type=type(data).__name__,
            )
        self.names = ColumnResolver(columns, "The DataFrame", engine.is_case_sensitive)

    def read(self, wanted: Wanted) -> LazyTable:
        columns = {name: self._column(name) for name in wanted.columns}
        rows = len(self._data)
        refuse_nanosecond_keys(columns, wanted.keys, "The DataFrame")
        columns |= {ROW: np.arange(1, rows + 1)} if wanted.numbered else {}
        columns |= {FILE: pa.nulls(rows, pa.string())} if wanted.located else {}
        table = pa.table(columns)
        schema = pa.schema((field.name, _type_of(field.type)) for field in table.schema)
        tasks = self._engine.choose_task_count(
            self.estimated_lines(one_to_a_row=not wanted.numbered), MOST_TASK_LINES
        )
        size = math.ceil(rows / tasks)
        slices = self._engine.broadcast(table.slice(task * size, size) for task in range(tasks))

        def read_slices(numbers: Iterator[int]) -> Iterator[pa.RecordBatch]:
            for batch in (batch for task in numbers for batch in slices[task].to_batches(BATCH_ROWS)):
                yield pa.record_batch(list(map(cast_to_type, batch.columns, schema.types)), schema.names)

        return LazyTable(self._engine.create_tasks(tasks).map_partitions(read_slices), schema)

    def estimated_lines(self, *, one_to_a_row: bool) -> float:
        return len(self._data) * (1 if one_to_a_row else 10)

    def sample(self, column: str) -> pa.Array:
        return pa.chunked_array([self._column(column)[:1000]]).combine_chunks()

    def _column(self, name: str) -> pa.Array | pa.ChunkedArray:
        position = self.names.require_index(name)
        if not self._is_pandas:
            return self._data.column(position)
        values = self._data.iloc[:, position]
        try:
            return pa.array(values.sparse.to_dense() if hasattr(values, "sparse") else values)
        except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError) as error:
            if not set(map(type, values.dropna())) <= {str, int}:
                raise InputError(
                    ErrorCode.INCONSISTENT_COLUMN_TYPE,
                    f"The DataFrame's column {name} holds values of several types.",
                    hint="Convert it, as with astype(str).",
                    column=name,
                ) from error
            # Codes such as 85123 and 85123A, as a spreadsheet gives them.
            return pa.array(values.astype(str).to_numpy(), mask=values.isna().to_numpy())


def _type_of(kind: pa.DataType) -> pa.DataType:
    """A column of nothing but nulls, or of empty lists, has no type of its own."""
    if pa.types.is_list(kind := normalize_type(kind)):
        return pa.list_(_type_of(kind.value_type))
    return pa.string() if kind == pa.null() else kind
