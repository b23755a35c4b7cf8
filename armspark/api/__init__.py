"""armspark in Python: on a data frame of any library, on a path, or on a configuration."""

from armspark.api.functions import mine, run, substitutes
from armspark.api.result import Result

__all__ = ["Result", "mine", "run", "substitutes"]
