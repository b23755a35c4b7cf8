"""The interface of the steps that a reading task applies to each record batch."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import pyarrow as pa

from armspark.model.scan_metrics import ScanMetrics

# Returns the transformed batch, and adds what it counts to the task's metrics.
Step = Callable[[pa.RecordBatch, ScanMetrics], pa.RecordBatch]


class ValidatingStep(ABC):
    """A step whose counts the driver validates after the scan."""

    @abstractmethod
    def __call__(self, batch: pa.RecordBatch, metrics: ScanMetrics) -> pa.RecordBatch:
        """Transform ``batch`` in a task, and add the step's counts to the task's ``metrics``."""

    @abstractmethod
    def validate_scan(self, metrics: ScanMetrics) -> list[str]:
        """Return the step's notes for the run, given the sum of all tasks' ``metrics``.

        Raises:
            InputError: If the counts show that the input cannot be mined as configured.
        """
