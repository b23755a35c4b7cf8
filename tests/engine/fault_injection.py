"""A program that runs ``armspark mine conf.yaml`` with a small memory budget and an optional fault."""

import argparse
import importlib
import os
import resource
import sys
import threading

from armspark import cli
from armspark.engine.base import Tuning
from armspark.engine.embedded import EmbeddedEngine

PAUSED_MESSAGE = "paused"


def pause_first_call(qualified_name):
    """Make the first call of a function print ``PAUSED_MESSAGE``, and wait for a byte on stdin."""
    module_name, _, function_name = qualified_name.rpartition(".")
    module = importlib.import_module(module_name)
    function = getattr(module, function_name)
    first_call_lock = threading.Lock()

    def pause_and_call(*args, **kwargs):
        if first_call_lock.acquire(blocking=False):
            print(PAUSED_MESSAGE, flush=True)
            os.read(sys.stdin.fileno(), 1)
        return function(*args, **kwargs)

    setattr(module, function_name, pause_and_call)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pause-in", help="the qualified name of a function")
    parser.add_argument("--max-file-bytes", type=int)
    options = parser.parse_args()

    tuning = Tuning(min_task_lines=1000, max_memory_bytes=50_000)
    EmbeddedEngine.__init__.__defaults__ = ("UTC", tuning, 2)  # time_zone, tuning, slot_count
    if options.pause_in:
        pause_first_call(options.pause_in)
    if options.max_file_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (options.max_file_bytes, options.max_file_bytes))
    return cli.main(["mine", "conf.yaml"])


if __name__ == "__main__":
    sys.exit(main())
