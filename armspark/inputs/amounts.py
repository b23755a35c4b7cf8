"""The step that makes each line's value a whole number of ten-thousandths, so that sums are exact."""

from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armspark.arrow import map_distinct_values, replace_column
from armspark.config.values import Expr
from armspark.engine.sql_errors import (
    SqlExpression,
    SqlFailure,
    SqlFailureReason,
    create_sql_evaluation_error,
)
from armspark.errors import ErrorCode, InputError
from armspark.inputs.ids import DATABASE_NULL_TOKENS, without_words
from armspark.inputs.sql.spelling import Spelling
from armspark.inputs.steps import ValidatingStep
from armspark.inputs.window import unusable_rows
from armspark.kernels.arrays import BoolArray, Int64Array
from armspark.kernels.itemsets.aggregation import VALUE_SCALE
from armspark.model.scan_metrics import ScanMetrics
from armspark.text import quote_identifier

LARGEST_SUM = 9 * 10**14  # in units it fits 64 bits

_OTHER_MINUS = r"\A\s*(?:\((.*)\)|(.*)-|\x{2212}(.*))\s*\z"  # as ledgers write a negative amount


@dataclass(frozen=True)
class Amounts(ValidatingStep):
    column: str | Expr
    decimal: str | None
    origin: str

    def __call__(self, batch: pa.RecordBatch, metrics: ScanMetrics) -> pa.RecordBatch:
        values = batch["value"]
        if values.type in (pa.string(), pa.float32()):
            values = values.dictionary_encode()
        if pa.types.is_dictionary(values.type):
            units, is_faulty = self._units(values.dictionary)
            codes = values.indices.fill_null(len(units)).to_numpy()
            units = np.append(units, 0).take(codes)
            is_faulty = np.append(is_faulty, False).take(codes) if is_faulty.any() else is_faulty
        else:
            units, is_faulty = self._units(values)
        if is_faulty.any():
            raise self._fault(values.take([is_faulty.argmax()]).cast(pa.string()))
        lowest, highest = int(units.min(initial=0)), int(units.max(initial=0))
        if lowest < 0:
            metrics.negative_value_count += int(np.count_nonzero(np.delete(units, unusable_rows(batch)) < 0))
        sizes, is_small = np.abs(units) if lowest < 0 else units, max(-lowest, highest) < 2**31
        metrics.absolute_value_sum += int(sizes.sum()) if is_small else sum(sizes.tolist())
        return replace_column(batch, "value", pa.array(units.astype(np.int32) if is_small else units))

    def validate_scan(self, metrics: ScanMetrics) -> list[str]:
        if metrics.absolute_value_sum >= LARGEST_SUM * VALUE_SCALE:
            total = metrics.absolute_value_sum / VALUE_SCALE
            raise self._too_large(f"values that add up to {total:.3g}", total)
        negative = metrics.negative_value_count
        return [f"Lines with a negative value, summed as they are: {negative:,}."] if negative else []

    def _units(self, values: pa.Array) -> tuple[Int64Array, BoolArray]:
        """Return the units, and mark the values that are no numbers or too large."""
        is_unread = None
        if values.type == pa.string():
            texts = without_words(values, pa.array(DATABASE_NULL_TOKENS))
            values = Spelling(self.decimal).plain(texts)
            if values.null_count > texts.null_count:
                values = Spelling(self.decimal).plain(
                    pc.replace_substring_regex(texts, _OTHER_MINUS, r"-\1\2\3")
                )
            is_unread = np.asarray(pc.and_(texts.is_valid(), values.is_null()))
        elif values.type == pa.float32():  # it stands for its shortest spelling, as a double does
            values = values.cast(pa.string())
        doubles = values.cast(pa.float64(), safe=False)
        with np.errstate(over="ignore"):
            scaled = (doubles.fill_null(0) if doubles.null_count else doubles).to_numpy() * VALUE_SCALE
        is_faulty = np.zeros(len(scaled), np.bool_)
        largest = max(-scaled.min(initial=0), scaled.max(initial=0))
        if not largest < LARGEST_SUM * VALUE_SCALE:
            is_faulty = ~(np.abs(scaled) < LARGEST_SUM * VALUE_SCALE)
            scaled[is_faulty], largest = 0, LARGEST_SUM * VALUE_SCALE
        units = np.rint(scaled)
        # A double cannot tell on which side of a half the number lies, nor the last digits of a huge one.
        error = np.abs(scaled - units)
        near = np.flatnonzero(error >= 0.5 - 1e-15 * largest)
        near = near[error[near] >= 0.5 - 1e-15 * np.abs(scaled[near])]
        whole = units.astype(np.int64)
        if len(near):
            whole[near] = map_distinct_values(values.take(near), _exact_units, pa.int64())
        return whole, is_faulty if is_unread is None else is_faulty | is_unread

    def _fault(self, value: pa.Array) -> InputError:
        text = value[0].as_py()[:80]
        if (number := Spelling(self.decimal).plain(value)[0].as_py()) and not Decimal(number).is_nan():
            return self._too_large(text, text)
        failure = SqlFailure(SqlFailureReason.NOT_A_NUMBER, [text])
        expression = SqlExpression("input.value", str(self.column), is_amount=True)
        return create_sql_evaluation_error(failure, [expression], self.origin)

    @property
    def _sql(self) -> str:
        return f"({self.column})" if isinstance(self.column, Expr) else quote_identifier(self.column)

    def _too_large(self, found: str, value: str | float) -> InputError:
        return InputError(
            ErrorCode.VALUE_TOO_LARGE,
            f"input.value: {self.column} holds {found}, which is too large to sum: the limit is "
            f"{LARGEST_SUM:.0e}.",
            hint=f'Fix the value, or count in thousands, as in value: {{expr: "{self._sql} / 1000"}}.',
            setting="input.value",
            column=str(self.column),
            value=value,
            limit=LARGEST_SUM,
        )


def _exact_units(value: object) -> int:
    return round(Fraction(str(value)) * VALUE_SCALE)  # half to even
