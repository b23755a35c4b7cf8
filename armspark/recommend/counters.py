"""Records of counts that tasks collect and the driver adds up."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from armspark.kernels.tries.matching import EncodedBaskets


@dataclass(frozen=True)
class Counters:
    """Base class of records whose fields are integers that default to 0. ``+`` adds them field by field."""

    def __add__(self, other: Self) -> Self:
        sums = {field.name: getattr(self, field.name) + getattr(other, field.name) for field in fields(self)}
        return type(self)(**sums)


@dataclass(frozen=True)
class BasketCounters(Counters):
    """The size of an input, and how much of it the run's vocabulary covers.

    Attributes:
        basket_count: All baskets.
        unknown_segment_basket_count: Baskets of a segment that is not in the vocabulary.
        known_line_count: Lines whose item is frequent in the basket's segment.
    """

    basket_count: int = 0
    unknown_segment_basket_count: int = 0
    known_line_count: int = 0

    @classmethod
    def from_baskets(cls, baskets: EncodedBaskets) -> Self:
        """Count ``baskets``, which were encoded with the run's vocabulary."""
        return cls(
            basket_count=len(baskets.segment_ids),
            unknown_segment_basket_count=int(np.count_nonzero(baskets.segment_ids < 0)),
            known_line_count=int(np.count_nonzero(baskets.entries >= 0)),
        )
