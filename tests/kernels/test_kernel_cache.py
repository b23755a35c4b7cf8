"""The kernel cache relies on undocumented Numba APIs. This fails if a release of Numba changes them."""

import numba
import pytest

from armspark.kernels.jit import LazyKernel
from armspark.kernels.lists import accumulate_code_counts


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
def test_lazy_kernel_cached_entry_loads_without_compiling():
    accumulate_code_counts.load_or_compile()

    dispatcher = LazyKernel(accumulate_code_counts.__wrapped__).load_or_compile()

    assert len(dispatcher.signatures) == 1
    # Numba's own compile path would count either a hit or a miss.
    assert not dispatcher.stats.cache_hits
    assert not dispatcher.stats.cache_misses
