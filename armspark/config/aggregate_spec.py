"""What the aggregation pass computes for each itemset, and which measures follow from it."""

from dataclasses import dataclass

from armspark.measures import AGGREGATE_MEASURE_NAMES, MEASURES

_CELLS_PER_BAND = 2
# An itemset has one value cell per item. The estimate assumes this many items.
_ESTIMATED_VALUE_CELL_COUNT = 6
# The aggregated measures that also apply to an itemset, which has no sides.
_ITEMSET_MEASURE_NAMES = ("customers", "value")


@dataclass(frozen=True)
class AggregateSpec:
    """The aggregates of a run, which its manifest stores as ``sums``. It is false if there are none.

    Attributes:
        customer: Count the distinct values of ``input.customer``.
        value: Sum ``input.value`` for each item.
        bands: Number of ranges of basket size in which baskets are counted, for ``adjusted_lift``.
        period: Count the baskets in each period of ``input.period``.
    """

    customer: bool = False
    value: bool = False
    bands: int = 0
    period: bool = False

    def __bool__(self) -> bool:
        return self.customer or self.value or self.bands > 0 or self.period

    @property
    def estimated_cell_count(self) -> int:
        """The approximate number of int64 cells per itemset, without those of the periods."""
        cell_count = _CELLS_PER_BAND * self.bands
        if self.customer:
            cell_count += 1
        if self.value:
            cell_count += _ESTIMATED_VALUE_CELL_COUNT
        return cell_count

    @property
    def measures(self) -> list[str]:
        """The aggregated measures that can be computed."""
        # A measure that needs no key of ``input`` is computed from the bands.
        is_available = {"customer": self.customer, "value": self.value, None: self.bands > 0}
        return [name for name in AGGREGATE_MEASURE_NAMES if is_available[MEASURES[name].input_key]]

    @property
    def rule_columns(self) -> list[str]:
        """The aggregated measures that the rules table has even if ``rules.measures`` does not list them."""
        if self.value:
            return self.measures
        return [name for name in self.measures if name != "adjusted_lift"]

    @property
    def itemset_columns(self) -> list[str]:
        """The aggregated measures that the itemsets table has."""
        return [name for name in self.measures if name in _ITEMSET_MEASURE_NAMES]


def get_required_setting(measure_name: str) -> str:
    """Return the setting with which a mining job computes the aggregated measure ``measure_name``."""
    input_key = MEASURES[measure_name].input_key
    if input_key:
        return f"input.{input_key}"
    return f"rules.measures: [{measure_name}]"
