"""JVM options for short Spark jobs, which spend most of their time loading and compiling classes.

Run as a program, this archives the classes that a job loads. With the archive and the options, a small job
takes less than half the CPU time. A JVM whose version or class path differs ignores the archive.
"""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.manual import REPOSITORY_ROOT

CLASS_ARCHIVE_PATH = Path(sys.prefix, "spark-classes.jsa")

# The JVM would report an ignored archive on stdout, which tests read.
_BASE_OPTIONS = ("-XX:TieredStopAtLevel=1", "-Xlog:disable")


def get_fast_startup_options():
    """Return the options as one string, with the class archive if it exists."""
    options = list(_BASE_OPTIONS)
    if CLASS_ARCHIVE_PATH.exists():
        options.append(f"-XX:SharedArchiveFile={CLASS_ARCHIVE_PATH}")
    return shlex.join(options)


def create_class_archive():
    """Run the textbook job with spark-submit, and archive its classes when its JVM exits."""
    options = [*_BASE_OPTIONS, f"-XX:ArchiveClassesAtExit={CLASS_ARCHIVE_PATH}"]
    with tempfile.TemporaryDirectory() as directory:
        process = subprocess.run(
            ["spark-submit", "jobs/mine.py", "conf/textbook.yaml", "--set", f"output.path={directory}"],
            cwd=REPOSITORY_ROOT,
            env=os.environ | {"SPARK_SUBMIT_OPTS": shlex.join(options)},
            capture_output=True,
            text=True,
        )
    assert process.returncode == 0, process.stderr


if __name__ == "__main__":
    create_class_archive()
