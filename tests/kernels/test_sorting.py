import numba
import numpy as np
import pytest

from armspark.kernels.sorting import allocate_sort_buffers, sort_distinct_span


@numba.njit
def sort_distinct_values(values, value_count, value_bits, summary_bits):
    """Call ``sort_distinct_span``, which only compiled code can do."""
    sort_distinct_span(values, 0, value_count, value_bits, summary_bits)


@pytest.mark.parametrize("max_value", [70, 5000, 300_000])
def test_sort_distinct_span_reused_buffers_sorts_ascending(max_value):
    rng = np.random.default_rng(max_value)
    buffers = allocate_sort_buffers(max_value)
    for value_count in (0, 1, 5, 70):
        values = rng.permutation(max_value + 1)[:value_count].astype(np.int32)
        expected = sorted(values)

        sort_distinct_values(values, value_count, *buffers)

        assert values.tolist() == expected
