"""Translate the constraints ``rules.antecedent`` and ``rules.consequent`` into bit flags on entries.

An entry has a side's ``REQUIRED`` flag if it satisfies that side's ``any_of``. Without ``any_of``, every
entry does. It has the side's ``EXCLUDED`` flag if the side must not contain it. The flags of a trie node are
the union of the flags of its entries.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from armspark.arrow import find_matching_names, mark_named_values
from armspark.config.sections import RulesConfig
from armspark.kernels.arrays import BoolArray, UInt8Array
from armspark.kernels.rules.generation import (
    ANTECEDENT_EXCLUDED,
    ANTECEDENT_REQUIRED,
    BOTH_SIDES_EXCLUDED,
    CONSEQUENT_EXCLUDED,
    CONSEQUENT_REQUIRED,
    UNCONSTRAINED,
)
from armspark.model.vocabulary import Vocabulary
from armspark.text import format_list

_MAX_LISTED_ITEM_COUNT = 5


class _SideFlags(NamedTuple):
    required: np.uint8
    excluded: np.uint8


class _ItemConstraint(NamedTuple):
    """The setting ``rules.<side>.<key>: <item_names>``."""

    side: str
    key: str
    item_names: Sequence[str]


_FLAGS_BY_SIDE = {
    "antecedent": _SideFlags(np.uint8(ANTECEDENT_REQUIRED), np.uint8(ANTECEDENT_EXCLUDED)),
    "consequent": _SideFlags(np.uint8(CONSEQUENT_REQUIRED), np.uint8(CONSEQUENT_EXCLUDED)),
}


def build_constraint_flags(
    vocabulary: Vocabulary, config: RulesConfig, level_names: Sequence[str]
) -> UInt8Array:
    """Return the flags of each entry.

    Args:
        vocabulary: The run's entries.
        config: Holds the constraints of both sides.
        level_names: The catalogue's levels, as in ``Itemsets.level_names``.
    """
    flags = np.full(len(vocabulary.item_ids), UNCONSTRAINED, np.uint8)
    for constraint in _iter_item_constraints(config):
        side_flags = _FLAGS_BY_SIDE[constraint.side]
        is_named = mark_named_values(constraint.item_names, vocabulary.items)[vocabulary.item_ids]
        if constraint.key == "none_of":
            flags[is_named] |= side_flags.excluded
        elif constraint.key == "only":
            flags[~is_named] |= side_flags.excluded
        else:
            flags[~is_named] &= ~side_flags.required

    for side, side_flags in _FLAGS_BY_SIDE.items():
        level_name = getattr(config, side).level
        if level_name:
            flags[~vocabulary.mark_level_entries(level_name, level_names)] |= side_flags.excluded
        # An entry that a side excludes cannot satisfy that side's any_of.
        flags[(flags & side_flags.excluded) != 0] &= ~side_flags.required

    is_excluded_from_both = ((flags & ANTECEDENT_EXCLUDED) != 0) & ((flags & CONSEQUENT_EXCLUDED) != 0)
    flags[is_excluded_from_both] |= BOTH_SIDES_EXCLUDED
    return flags


def can_form_rule(node_flags: UInt8Array) -> BoolArray:
    """Mark the nodes that have a required item for each side, and no item that both sides exclude."""
    return (node_flags & (UNCONSTRAINED | BOTH_SIDES_EXCLUDED)) == UNCONSTRAINED


def count_consequent_candidates(vocabulary: Vocabulary, entry_flags: UInt8Array) -> int:
    """Count the distinct items of ``vocabulary`` that ``entry_flags`` allows in a consequent."""
    allowed_item_ids = vocabulary.item_ids[(entry_flags & CONSEQUENT_EXCLUDED) == 0]
    return int(np.count_nonzero(np.bincount(allowed_item_ids)))


def describe_unknown_items(vocabulary: Vocabulary, config: RulesConfig) -> Iterator[str]:
    """Yield a note for each constraint of ``config`` that names items which are not in ``vocabulary``."""
    for constraint in _iter_item_constraints(config):
        known_names = find_matching_names(constraint.item_names, vocabulary.items)
        unknown_names = [repr(name) for name in constraint.item_names if name not in known_names]
        if unknown_names:
            yield (
                f"rules.{constraint.side}.{constraint.key}: "
                f"no frequent item is named {format_list(unknown_names, _MAX_LISTED_ITEM_COUNT)}."
            )


def _iter_item_constraints(config: RulesConfig) -> Iterator[_ItemConstraint]:
    for side in _FLAGS_BY_SIDE:
        side_config = getattr(config, side)
        for key in ("any_of", "only", "none_of"):
            item_names = getattr(side_config, key)
            if item_names is not None:
                yield _ItemConstraint(side, key, item_names)
