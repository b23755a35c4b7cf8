"""One record for each measure: its formula, direction, type and display format.

To add a measure that follows from a rule's counts, add one record to ``MEASURES``. The configuration, the
table schemas, the filters, the rankings and the formatting all read it from there.

NumPy and Arrow are imported only inside functions, because ``armspark check`` starts without them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import pyarrow as pa

# A Python number, or a NumPy array with one number per rule.
Operand: TypeAlias = Any

# A value of this magnitude rounds to 100 or more in three significant digits, and is shown without decimals.
_MIN_MAGNITUDE_WITHOUT_DECIMALS = 99.95
# A probability below 1 is never shown as more than this, so that 100% means "always".
_MAX_DISPLAYED_UNCERTAIN_PROBABILITY = 0.999


class NumberFormat(StrEnum):
    """How a measure is displayed. A member's value is its name in lower case, and can be written to JSON."""

    COUNT = auto()  # an integer with thousands separators: 12,345
    MONEY = auto()  # two decimals: 1,234.50
    PROBABILITY = auto()  # a percentage that is never rounded up to 100%: 87.5%
    PROPORTION = auto()  # a percentage that can be tiny, in three significant digits: 0.0123%
    GENERAL = auto()  # three significant digits, or no decimals from 100 upwards: 2.50


class FormulaTerms:
    """The symbols that the formulas use. All are numbers, or all are arrays of one length.

    The formulas subtract products only through ``determinant`` and ``confidence_gain``, so that a subclass
    for doubles can compute those two without cancellation.

    Attributes:
        n: Number of baskets.
        x: Number of baskets that contain the antecedent.
        y: Number of baskets that contain the consequent.
        a: Number of baskets that contain both sides.
    """

    def __init__(self, n: Operand, x: Operand, y: Operand, a: Operand) -> None:
        self.n = n
        self.x = x
        self.y = y
        self.a = a

    @property
    def determinant(self) -> Operand:
        """``n * a - x * y``, which is ``n`` times the excess of ``a`` over its value under independence."""
        return self.n * self.a - self.x * self.y

    @property
    def neither_count(self) -> Operand:
        """Number of baskets that contain neither side."""
        return self.n - self.x - self.y + self.a

    @property
    def marginal_product(self) -> Operand:
        """Product of the four marginal totals of the contingency table."""
        return self.x * self.y * (self.n - self.x) * (self.n - self.y)

    @property
    def confidence_gain(self) -> tuple[Operand, Operand]:
        """The confidence minus that of the most confident simpler rule, as (numerator, denominator)."""
        raise NotImplementedError("confidence_gain needs the counts of the simpler rule.")


# Returns a measure as (numerator, denominator). Both are integers if the terms are.
Formula: TypeAlias = Callable[[FormulaTerms], tuple[Operand, Operand]]


@dataclass(frozen=True)
class Measure:
    """A numeric column of a published table.

    Attributes:
        name: The column's name, which is also the measure's name in a configuration.
        formula: None if the measure is not a quotient of counts.
        is_squared: ``formula`` gives ``sign(value) * value ** 2``, which needs no square root and orders
            rules as the value does.
        is_lower_better: Rankings put the lowest value first.
        is_integer: The column holds integers, not doubles.
        number_format: How a value is displayed.
        is_default: Every rules table has this column, whatever ``rules.measures`` lists.
        is_antitone: The value never rises when a side becomes more frequent and the joint count stays the
            same. The check of ``limits.max_rules`` uses this to count rules without generating them.
        needs_simpler_rule: The value also depends on the counts of the most confident simpler rule.
        is_aggregated: The value comes from the aggregation pass, not from counts of baskets.
        input_key: The key of the ``input`` section that an aggregated measure needs, if any.
    """

    name: str
    formula: Formula | None = None
    is_squared: bool = False
    is_lower_better: bool = False
    is_integer: bool = False
    number_format: NumberFormat = NumberFormat.GENERAL
    is_default: bool = False
    is_antitone: bool = False
    needs_simpler_rule: bool = False
    is_aggregated: bool = False
    input_key: str | None = None

    def format_value(self, value: float | None) -> str:
        """Format ``value`` with the digits that matter. An int is shown in full, and None as ``-``."""
        if value is None:
            return "-"
        if isinstance(value, int):
            return f"{value:,}"
        if self.number_format is NumberFormat.PROBABILITY:
            if value < 1:
                value = min(value, _MAX_DISPLAYED_UNCERTAIN_PROBABILITY)
            return f"{value:.1%}"
        if self.number_format is NumberFormat.PROPORTION:
            return f"{100 * value:.3g}%"
        if self.number_format is NumberFormat.MONEY:
            return f"{value:,.2f}"
        if _MIN_MAGNITUDE_WITHOUT_DECIMALS <= abs(value) < math.inf:
            return f"{value:,.0f}"
        return f"{value:#.3g}"

    def compute(
        self,
        *,
        basket_count: int | None = None,
        antecedent_count: int | None = None,
        consequent_count: int | None = None,
        joint_count: int | None = None,
    ) -> float | None:
        """Evaluate ``formula`` for one rule. A count that the formula does not use can be omitted.

        Args:
            basket_count: Number of baskets.
            antecedent_count: Number of baskets that contain the antecedent.
            consequent_count: Number of baskets that contain the consequent.
            joint_count: Number of baskets that contain both sides.

        Returns:
            The value, or None if the formula's denominator is 0.

        Raises:
            ValueError: If the measure is not a quotient of these four counts.
        """
        terms = FormulaTerms(basket_count, antecedent_count, consequent_count, joint_count)
        numerator, denominator = self._evaluate_formula(terms)
        if denominator == 0:
            return None
        quotient: float = numerator / denominator
        if self.is_squared:
            return math.copysign(math.sqrt(abs(quotient)), quotient)
        return quotient

    def compute_array(
        self,
        *,
        basket_count: pa.Array | None = None,
        antecedent_count: pa.Array | None = None,
        consequent_count: pa.Array | None = None,
        joint_count: pa.Array | None = None,
    ) -> pa.Array:
        """Evaluate ``formula`` in doubles, on Arrow arrays with one count per rule.

        The arguments and errors are those of ``compute``. Filters and rankings of generated rules use
        ``rules.scoring`` instead, which is exact.

        Returns:
            A float64 array that is null where any argument is. Division by 0 gives infinity or NaN.
        """
        import numpy as np
        import pyarrow as pa

        operands: list[Operand] = []
        is_null: Operand = False
        for counts in (basket_count, antecedent_count, consequent_count, joint_count):
            if counts is None:
                operands.append(None)
                continue
            operand = counts.to_numpy(zero_copy_only=False).astype(np.float64, copy=False)
            is_null = is_null | np.isnan(operand)
            operands.append(operand)

        numerator, denominator = self._evaluate_formula(FormulaTerms(*operands))
        with np.errstate(divide="ignore", invalid="ignore"):
            values = numerator / denominator
        if self.is_squared:
            values = np.copysign(np.sqrt(np.abs(values)), values)
        return pa.array(values, pa.float64(), mask=is_null)

    def _evaluate_formula(self, terms: FormulaTerms) -> tuple[Operand, Operand]:
        if self.formula is None or self.needs_simpler_rule:
            raise ValueError(f"The measure {self.name!r} is not a quotient of a rule's four counts.")
        return self.formula(terms)


def _compute_maximum(first: Operand, second: Operand) -> Operand:
    """Return the larger of two numbers, or the element-wise maximum of two arrays."""
    if isinstance(first, int | float):
        return max(first, second)
    import numpy as np

    return np.maximum(first, second)


def _define_count(name: str) -> Measure:
    return Measure(name, is_integer=True, number_format=NumberFormat.COUNT)


def _define_customer_count(name: str) -> Measure:
    return Measure(
        name, is_integer=True, number_format=NumberFormat.COUNT, is_aggregated=True, input_key="customer"
    )


def _define_money_amount(name: str) -> Measure:
    return Measure(name, number_format=NumberFormat.MONEY, is_aggregated=True, input_key="value")


def _index_by_name(*measures: Measure) -> Mapping[str, Measure]:
    return {measure.name: measure for measure in measures}


# The measures of a rule that a configuration may name, by name. In the formulas, t is a FormulaTerms.
MEASURES = _index_by_name(
    Measure(
        "support",
        lambda t: (t.a, t.n),
        number_format=NumberFormat.PROPORTION,
        is_default=True,
        is_antitone=True,
    ),
    Measure(
        "confidence",
        lambda t: (t.a, t.x),
        number_format=NumberFormat.PROBABILITY,
        is_default=True,
        is_antitone=True,
    ),
    Measure("lift", lambda t: (t.n * t.a, t.x * t.y), is_default=True, is_antitone=True),
    Measure("leverage", lambda t: (t.determinant, t.n * t.n), is_default=True, is_antitone=True),
    Measure(
        "conviction", lambda t: (t.x * (t.n - t.y), t.n * (t.x - t.a)), is_default=True, is_antitone=True
    ),
    Measure("certainty", lambda t: (t.determinant, t.x * (t.n - t.y)), is_antitone=True),
    Measure("added_value", lambda t: (t.determinant, t.n * t.x), is_antitone=True),
    Measure("jaccard", lambda t: (t.a, t.x + t.y - t.a), is_antitone=True),
    Measure("cosine", lambda t: (t.a * t.a, t.x * t.y), is_squared=True, is_antitone=True),
    Measure("kulczynski", lambda t: (t.a * (t.x + t.y), 2 * t.x * t.y), is_antitone=True),
    Measure("imbalance", lambda t: (abs(t.x - t.y), t.x + t.y - t.a)),
    Measure("zhang", lambda t: (t.determinant, _compute_maximum(t.a * (t.n - t.x), t.x * (t.y - t.a)))),
    Measure("odds_ratio", lambda t: (t.a * t.neither_count, (t.x - t.a) * (t.y - t.a)), is_antitone=True),
    Measure("relative_risk", lambda t: (t.a * (t.n - t.x), t.x * (t.y - t.a))),
    Measure("yules_q", lambda t: (t.determinant, t.a * t.neither_count + (t.x - t.a) * (t.y - t.a))),
    Measure("phi", lambda t: (t.determinant * abs(t.determinant), t.marginal_product), is_squared=True),
    Measure("kappa", lambda t: (2 * t.determinant, t.x * (t.n - t.y) + t.y * (t.n - t.x))),
    Measure("chi_squared", lambda t: (t.n * t.determinant * t.determinant, t.marginal_product)),
    # The one-sided p-value of Fisher's exact test, which rules/scoring.py computes.
    Measure("fisher_p", is_lower_better=True),
    Measure("improvement", lambda t: t.confidence_gain, needs_simpler_rule=True),
    # rules/aggregate_measures.py computes the rest.
    _define_customer_count("customers"),
    _define_customer_count("antecedent_customers"),
    _define_money_amount("value"),
    _define_money_amount("antecedent_value"),
    _define_money_amount("consequent_value"),
    Measure("adjusted_lift", is_aggregated=True),
    _define_money_amount("excess_value"),
)

# The measures that every rules table has, in the order of its columns.
DEFAULT_MEASURE_NAMES = tuple(name for name, measure in MEASURES.items() if measure.is_default)
# The measures that come from the aggregation pass.
AGGREGATE_MEASURE_NAMES = tuple(name for name, measure in MEASURES.items() if measure.is_aggregated)
# The measures that a rule's own four counts determine.
COUNT_BASED_MEASURE_NAMES = frozenset(
    name for name, measure in MEASURES.items() if not (measure.is_aggregated or measure.needs_simpler_rule)
)
# The evaluate job recounts rules, and keeps the original value of these in the columns mined_<name>.
MINED_MEASURE_NAMES = ("support", "confidence", "lift")

# The numeric columns that a configuration cannot name as a measure.
_OTHER_COLUMNS = _index_by_name(
    _define_count("freq"),
    _define_count("antecedent_freq"),
    _define_count("consequent_freq"),
    _define_count("baskets"),
    _define_count("size"),
    _define_count("rank"),
    Measure("score"),
    Measure("expected"),
    Measure("ratio", is_lower_better=True),
    *(Measure(f"mined_{name}", number_format=MEASURES[name].number_format) for name in MINED_MEASURE_NAMES),
)


def get_measure(name: str) -> Measure:
    """Return the record of the rule measure, or of the other numeric column, that is called ``name``.

    Raises:
        KeyError: If no published table has such a column. Validate a name from a user first.
    """
    if name in MEASURES:
        return MEASURES[name]
    return _OTHER_COLUMNS[name]
