"""Exact frequent itemsets and association rules on one machine or on Apache Spark."""

from typing import TYPE_CHECKING, Any

from armspark.errors import ArmsparkError, CheckError, ConfigError, ErrorCode, InputError, LimitError
from armspark.version import VERSION

if TYPE_CHECKING:
    from armspark.api import Result, mine, run, substitutes
    from armspark.results.loaded_run import LoadedRun, load
    from armspark.store.runs import latest

__version__ = VERSION
__all__ = [
    "ArmsparkError",
    "CheckError",
    "ConfigError",
    "ErrorCode",
    "InputError",
    "LimitError",
    "LoadedRun",
    "Result",
    "latest",
    "load",
    "mine",
    "run",
    "substitutes",
]


def __getattr__(name: str) -> Any:
    """Import a public name on first use. Executors and most commands need none, and imports are slow."""
    if name in ("Result", "mine", "run", "substitutes"):
        from armspark import api

        return getattr(api, name)
    if name in ("LoadedRun", "load"):
        from armspark.results import loaded_run

        return getattr(loaded_run, name)
    if name == "latest":
        from armspark.store import runs

        return runs.latest
    raise AttributeError(f"module 'armspark' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
