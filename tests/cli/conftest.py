import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.manual import REPOSITORY_ROOT
from tests.support.runs import TEXTBOOK_BASKETS, write_run

ARMSPARK_EXECUTABLE = Path(sys.executable).with_name("armspark")


@pytest.fixture
def textbook_config(tmp_path, monkeypatch):
    """The path of conf/textbook.yaml, in a temporary working directory."""
    (tmp_path / "conf").symlink_to(REPOSITORY_ROOT / "conf")
    monkeypatch.chdir(tmp_path)
    return "conf/textbook.yaml"


@pytest.fixture
def textbook_run(tmp_path):
    """An output directory with one run of the textbook baskets."""
    return write_run(tmp_path, TEXTBOOK_BASKETS)


@pytest.fixture
def start_command():
    """A function that starts ``armspark`` in a subprocess, which is killed if it outlives the test."""
    processes = []

    def start_process(*arguments, **popen_options):
        process = subprocess.Popen([ARMSPARK_EXECUTABLE, *arguments], **popen_options)
        processes.append(process)
        return process

    yield start_process
    for process in processes:
        with process:
            process.kill()
