"""Each command imports only the libraries that it needs, because imports dominate its run time."""

import re
import subprocess
import sys

import pytest


def list_imported_modules(command_line, directory):
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "armspark", *command_line.split()],
        cwd=directory,
        capture_output=True,
        text=True,
        check=True,
    )
    return set(re.findall(r"\| +([\w.]+)$", process.stderr, re.MULTILINE))


@pytest.mark.parametrize(
    ("command_line", "needs_numba"),
    [
        ("show .", False),
        ("export . --to a.pmml", False),
        ("diff . .", True),  # for Fisher's test
        ("report . --to a.html", True),  # for the vocabulary
    ],
)
def test_result_command_imports_only_required_libraries(textbook_run, command_line, needs_numba):
    modules = list_imported_modules(command_line, textbook_run)

    assert "pyarrow.parquet" in modules
    assert not modules & {"pyspark", "py4j", "pandas.core"}
    assert ("numba" in modules) == needs_numba


def test_parser_imports_neither_arrow_nor_pydantic(tmp_path):
    modules = list_imported_modules("--help", tmp_path)

    assert "armspark.cli.command" in modules
    packages = {module.partition(".")[0] for module in modules}
    assert not packages & {"pyarrow", "pydantic", "numba", "pyspark"}
