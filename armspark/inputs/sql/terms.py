"""Typed expressions over Arrow batches. A value that Spark's ANSI mode refuses raises a ValueError."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armspark.arrow import decode_dictionary

_ONE_ROW = pa.record_batch([pa.nulls(1)], ["nothing"])


class UnsupportedError(Exception):
    """Names SQL that only Spark evaluates."""


@dataclass(frozen=True)
class Operation:
    """A function that SQL lacks: on arrays, and as Spark SQL made of its arguments' SQL."""

    on_arrow: Callable[..., pa.Array]
    for_spark: Callable[..., str]
    repeats_arguments: bool = True  # in its SQL


@dataclass(frozen=True)
class Term:
    type: pa.DataType
    columns: frozenset[str]  # those that it reads
    compute: Callable[[pa.RecordBatch], pa.Array]

    def __call__(self, batch: pa.RecordBatch) -> pa.Array:
        return decode_dictionary(self.encoded(batch))

    def encoded(self, batch: pa.RecordBatch) -> pa.Array:
        """Compute a constant once, and a function of one dictionary-encoded column once for each entry."""
        if not self.columns:
            return pa.repeat(self.compute(_ONE_ROW)[0], len(batch)) if len(batch) else pa.nulls(0, self.type)
        name, *others = self.columns
        if (
            not others
            and pa.types.is_dictionary((column := batch[name]).type)
            and len(column.dictionary) < len(batch)
        ):
            entries = pa.concat_arrays([column.dictionary, pa.nulls(1, column.dictionary.type)])
            with suppress(ValueError):  # perhaps on an entry that no row uses
                results = self.compute(pa.record_batch({name: entries}))
                indices = column.indices.fill_null(len(entries) - 1) if column.null_count else column.indices
                if self.type == pa.string():
                    return pa.DictionaryArray.from_arrays(indices, results, safe=False)
                return results.take(indices)
        return self.compute(batch)

    def where(self, needed: Callable[[], pa.Array], batch: pa.RecordBatch) -> pa.Array:
        """Compute it, and let it fail only on the ``needed`` rows, as Spark does not look at the others."""
        with suppress(ValueError):
            return self(batch)
        rows = needed().fill_null(False).to_numpy(zero_copy_only=False)
        return self(batch.filter(rows)).take(pa.array(np.cumsum(rows) - 1, mask=~rows))

    @property
    def constant(self) -> Any:
        """Its value, for an argument that must be the same on every row."""
        with suppress(ValueError):
            if not self.columns and (value := self.compute(_ONE_ROW)[0].as_py()) is not None:
                return value
        raise UnsupportedError("an argument that is not a constant")


def literal(value: Any, kind: pa.DataType | None = None) -> Term:
    array = pa.array([value], kind)
    return Term(array.type, frozenset(), lambda batch: array)


def combined(kind: pa.DataType, terms: Sequence[Term], compute: Callable[[pa.RecordBatch], pa.Array]) -> Term:
    return Term(kind, frozenset().union(*(term.columns for term in terms)), compute)


def applied(function: Callable[..., pa.Array], *arguments: Term, strict: bool = True) -> Term:
    """Apply a function of arrays. If ``strict``, a null argument makes the later ones needless."""
    try:
        kind = function(*(pa.array([], argument.type) for argument in arguments)).type
    except pa.ArrowException as error:
        raise UnsupportedError(
            f"values of type {' and '.join(str(each.type) for each in arguments)}"
        ) from error

    def compute(batch: pa.RecordBatch) -> pa.Array:
        values = [arguments[0](batch)]
        for argument in arguments[1:]:
            values.append(argument.where(values[0].is_valid, batch) if strict else argument(batch))
        return function(*values)

    return combined(kind, arguments, compute)


def connected(terms: Sequence[Term], *, by_and: bool, in_where: bool = False) -> Term:
    """AND or OR. A row is settled by the first false, or true; at the top of a ``where``, by a null too."""

    def compute(batch: pa.RecordBatch) -> pa.Array:
        so_far = terms[0](batch)

        def unsettled() -> pa.Array:
            return (so_far if by_and else pc.invert(so_far)).fill_null(not in_where)

        for term in terms[1:]:
            so_far = (pc.and_kleene if by_and else pc.or_kleene)(so_far, term.where(unsettled, batch))
        return so_far

    return combined(pa.bool_(), terms, compute)


def chosen(branches: Sequence[tuple[Term, Term]], otherwise: Term) -> Term:
    """The value of the first branch whose condition is true. All values have one type."""
    condition, value = branches[0]
    rest = chosen(branches[1:], otherwise) if branches[1:] else otherwise

    def compute(batch: pa.RecordBatch) -> pa.Array:
        holds = condition(batch).fill_null(False)
        return pc.if_else(
            holds, value.where(lambda: holds, batch), rest.where(lambda: pc.invert(holds), batch)
        )

    return combined(value.type, [condition, value, rest], compute)


def compare(function: Any, left: pa.Array, right: pa.Array) -> pa.Array:
    """For Spark, NaN equals itself and is above every number."""
    verdicts = function(left, right)
    if pa.types.is_floating(left.type):
        nans = pc.is_nan(left), pc.is_nan(right)
        if nans[0].true_count or nans[1].true_count:
            verdicts = pc.if_else(pc.or_(*nans), function(*(each.cast(pa.int8()) for each in nans)), verdicts)
    return verdicts
