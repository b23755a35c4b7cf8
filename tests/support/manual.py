"""Extract the examples from the manual's pages, and run them."""

import os
import re
import subprocess
import sys
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]


def read_code_blocks(page, language):
    """Return the fenced code blocks of ``language`` in ``page``, a path relative to docs/."""
    text = (REPOSITORY_ROOT / "docs" / page).read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def run_shell(commands, directory):
    """Run ``commands`` in Bash in the activated environment, assert their success, and return stdout."""
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    process = subprocess.run(
        ["bash", "-ec", commands],
        cwd=directory,
        env=os.environ | {"PATH": search_path},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout
