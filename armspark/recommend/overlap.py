"""Detect whether the input of the evaluate job contains baskets that the run was mined from."""

import datetime
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from armspark.config.redaction import dump_redacted_settings
from armspark.config.sections import InputConfig, WindowConfig
from armspark.kernels.arrays import UInt64Array
from armspark.recommend.counters import Counters
from armspark.store.manifest import MiningManifest
from armspark.store.runs import Run

# The keys of the input section that select its rows, and those from which a basket's key hash is computed.
_SOURCE_SETTINGS = ("path", "table", "where")
_BASKET_KEY_SETTINGS = ("basket", "segment_by")


@dataclass(frozen=True)
class OverlapCounters(Counters):
    """A sample of the input, compared with the run's sketch. The lowest key hashes are an unbiased sample.

    Attributes:
        sampled_count: Baskets whose key hash is at most the highest hash of the sketch.
        mined_count: Those among them whose key hash is in the sketch.
    """

    sampled_count: int = 0
    mined_count: int = 0


def get_basket_sketch(run: Run[MiningManifest], input_config: InputConfig) -> UInt64Array:
    """Return the lowest key hashes of the baskets that ``run`` mined, for comparison with ``input_config``.

    The result is empty if either input has no basket key. Its keys are then row numbers, which any two files
    have in common.
    """
    if input_config.basket and run.manifest["settings"]["input"]["basket"]:
        return np.array(run.manifest["basket_sketch"], np.uint64)
    return np.empty(0, np.uint64)


def count_sketch_overlap(key_hashes: NDArray[np.unsignedinteger], sketch: UInt64Array) -> OverlapCounters:
    """Compare the ``key_hashes`` of some baskets with the ``sketch`` from ``get_basket_sketch``."""
    sampled_hashes = key_hashes[key_hashes <= sketch.max(initial=0)]
    return OverlapCounters(
        sampled_count=len(sampled_hashes), mined_count=int(np.isin(sampled_hashes, sketch).sum())
    )


def describe_input_overlap(
    run: Run[MiningManifest], input_config: InputConfig, date: datetime.date | None, sample: OverlapCounters
) -> str | None:
    """Return a note if the input contains mined baskets, and otherwise None.

    The sample can miss a small overlap, so the settings of the two inputs are compared too.

    Args:
        run: The mined run.
        input_config: The input of the evaluate job.
        date: The value of ``--date``.
        sample: The sum of ``count_sketch_overlap`` over the input.
    """
    if sample.mined_count:
        return _format_overlap_note(
            f"the run has the key of {sample.mined_count:,} of {sample.sampled_count:,} sampled baskets"
        )

    # The manifest's settings are redacted, so they are compared with redacted settings.
    mined_settings = run.manifest["settings"]["input"]
    current_settings = dump_redacted_settings(input_config)
    if any(mined_settings.get(key) != current_settings.get(key) for key in _SOURCE_SETTINGS):
        return None

    if "window" in mined_settings and input_config.window is not None:
        # Only the window's dates are used, and redaction does not change those.
        mined_range = WindowConfig(**mined_settings["window"]).resolve_date_range(run.date)
        if _has_common_day(mined_range, input_config.window.resolve_date_range(date)):
            return _format_overlap_note("their windows have days in common")
        return None

    # The same path may contain other baskets by now. A sample shows that, if its keys are comparable.
    has_same_keys = all(mined_settings.get(key) == current_settings.get(key) for key in _BASKET_KEY_SETTINGS)
    if sample.sampled_count and has_same_keys:
        return None
    return _format_overlap_note("both have the same path or table, and the same where")


def _has_common_day(*date_ranges: tuple[datetime.date | None, datetime.date | None]) -> bool:
    """Return whether inclusive date ranges intersect. None is an open end."""
    latest_start = max(first_day or datetime.date.min for first_day, _ in date_ranges)
    earliest_end = min(last_day or datetime.date.max for _, last_day in date_ranges)
    return latest_start <= earliest_end


def _format_overlap_note(evidence: str) -> str:
    return (
        f"The input overlaps what was mined: {evidence}. "
        "The scores overestimate the rules. Set evaluate.input to baskets that were not mined."
    )
