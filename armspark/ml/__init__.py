"""A drop-in replacement for ``pyspark.ml.fpm.FPGrowth``: only the import changes."""

from armspark.ml.fp_growth import FPGrowth
from armspark.ml.model import FPGrowthModel

__all__ = ["FPGrowth", "FPGrowthModel"]
