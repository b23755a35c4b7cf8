"""The daemon names the modules that it preloads as strings, which no linter checks after a rename."""

import sys

from armspark.engine.spark import daemon


def test_import_worker_modules_imports_every_preloaded_module():
    daemon.import_worker_modules()

    assert {*daemon.PRELOADED_MODULES, "armspark.engine.spark.frames"} <= sys.modules.keys()
