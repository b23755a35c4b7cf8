"""Estimating a cluster's task slots from its settings."""

import pytest

from armspark.engine.spark.settings import estimate_slot_count

DYNAMIC = {"dynamicAllocation.enabled": "true"}


@pytest.mark.parametrize(
    ("settings", "available_core_count", "expected"),
    [
        ({}, 48, 48),
        ({"task.cpus": "4"}, 48, 12),
        ({"cores.max": "64"}, 2, 64),
        ({"executor.instances": "50", "executor.cores": "4"}, 160, 200),
        ({**DYNAMIC, "dynamicAllocation.maxExecutors": "10", "executor.cores": "4"}, 2, 40),
        ({**DYNAMIC, "dynamicAllocation.maxExecutors": "10", "executor.cores": "4", "cores.max": "8"}, 2, 8),
        ({**DYNAMIC, "executor.instances": "2", "executor.cores": "4"}, 8, 200),
        ({**DYNAMIC, "dynamicAllocation.maxExecutors": "10000", "executor.cores": "4"}, 2, 200),
        (DYNAMIC, 640, 640),
        ({**DYNAMIC, "default.parallelism": "24"}, 24, 24),
    ],
)
def test_estimate_slot_count_includes_requested_executors(settings, available_core_count, expected):
    spark_settings = {f"spark.{key}": value for key, value in settings.items()}

    assert estimate_slot_count(spark_settings.get, available_core_count) == expected
