"""A replacement for PySpark's worker daemon in local jobs.

Spark runs this module as a program. It imports once what each worker would otherwise import after the fork.
"""

import gc
import importlib
import sys
from pathlib import Path

# These are strings because the armspark modules are in higher layers, which the engine must not import.
PRELOADED_MODULES = (
    "pandas",
    "pyspark.worker",
    "pyarrow.parquet",
    "armspark.mining.miner",
    "armspark.rules.output_tables",
)


def use_installed_pyspark() -> None:
    """Remove Spark's archives from ``sys.path``, if the PySpark package that contains them is on it too.

    Spark puts ``pyspark.zip`` first on the path. Its modules are compiled at every start, and the archive is
    read again for every task.
    """
    archives = [Path(entry) for entry in sys.path if entry.endswith("/pyspark/python/lib/pyspark.zip")]
    if not archives:
        return
    package_directory = archives[0].parents[2]
    if str(package_directory.parent) in sys.path:
        sys.path[:] = [entry for entry in sys.path if not Path(entry).is_relative_to(package_directory)]


def import_worker_modules() -> None:
    """Import the modules that tasks need."""
    for module_name in PRELOADED_MODULES:
        importlib.import_module(module_name)
    import armspark.engine.spark.frames  # noqa: F401


def main() -> None:
    """Preload the modules, and run PySpark's daemon."""
    gc.disable()
    use_installed_pyspark()  # must precede the first import of PySpark
    import_worker_modules()
    gc.freeze()  # a worker collects garbage after every task, and would scan all these modules each time
    gc.enable()

    from pyspark.daemon import manager

    manager()


if __name__ == "__main__":
    main()
