"""armspark as a user installs it, outside the repository. The tests share one environment, in order."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from armspark import ErrorCode
from tests.cluster.processes import build_minimal_environment
from tests.support.errors import parse_error_code
from tests.support.manual import REPOSITORY_ROOT

pytestmark = pytest.mark.slow


@dataclass(frozen=True)
class VirtualEnvironment:
    directory: Path

    def install_packages(self, *arguments):
        """Run ``pip install``. It inherits this process's variables, which may configure its index."""
        subprocess.run([self.directory / "bin/pip", "install", "--quiet", *arguments], check=True)

    def run_program(self, program, *arguments, cwd, expected_status=0, **extra_variables):
        """Run one of the environment's programs, assert its exit status, and return its stderr."""
        variables = build_minimal_environment(without=["SPARK_HOME"])
        variables["PATH"] = f"{self.directory}/bin{os.pathsep}{variables['PATH']}"
        variables["ARMSPARK_CACHE"] = str(self.directory / "cache")
        process = subprocess.run(
            [self.directory / "bin" / program, *arguments],
            cwd=cwd,
            env=variables | extra_variables,
            stderr=subprocess.PIPE,
            text=True,
        )
        assert process.returncode == expected_status, process.stderr
        return process.stderr


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """A new virtual environment with armspark, installed from the repository's Git URL."""
    directory = tmp_path_factory.mktemp("installation")
    subprocess.run([sys.executable, "-m", "venv", directory], check=True)
    environment = VirtualEnvironment(directory)
    environment.install_packages("--no-compile", f"git+{REPOSITORY_ROOT.as_uri()}")
    yield environment
    shutil.rmtree(directory)


def read_manifests(output_directory):
    return [json.loads(path.read_text()) for path in output_directory.glob("runs/*/manifest.json")]


def assert_quick_start_succeeds(environment, directory):
    (directory / "logs").mkdir()
    (directory / "logs/day.csv").write_text("order_id,sku\n1,gin\n1,tonic\n2,gin\n2,tonic\n3,gin\n")
    commands = [
        ["armspark", "init"],
        ["armspark", "mine", "armspark.yaml"],
        ["spark-submit", "--master", "local[1]", "jobs/mine.py", "armspark.yaml"],
        ["armspark", "report", "out", "--to", "report.html"],
    ]

    for command in commands:
        environment.run_program(*command, cwd=directory)

    manifests = read_manifests(directory / "out")
    counts = [(manifest["baskets"], manifest["itemsets"], manifest["rules"]) for manifest in manifests]
    assert counts == [(3, 3, 2), (3, 3, 2)]


def test_install_from_git_url_runs_quick_start(environment, tmp_path):
    assert_quick_start_succeeds(environment, tmp_path)


def test_install_from_wheel_runs_quick_start(environment, dist_directory, tmp_path):
    environment.install_packages("--force-reinstall", "--no-deps", *dist_directory.glob("*.whl"))

    assert_quick_start_succeeds(environment, tmp_path)


def test_spark_connect_missing_packages_reports_extra_and_runs_after_install(environment, tmp_path):
    overrides = [f"input.path={REPOSITORY_ROOT}/conf/textbook.csv", f"output.path={tmp_path}/out"]
    command = ["armspark", "mine", REPOSITORY_ROOT / "conf/textbook.yaml", "--set", *overrides]

    stderr = environment.run_program(*command, cwd=tmp_path, expected_status=2, SPARK_REMOTE="local[1]")

    assert parse_error_code(stderr) == ErrorCode.MISSING_DEPENDENCY
    assert "pyspark[connect]" in stderr

    environment.install_packages("--no-compile", "pyspark[connect]")
    environment.run_program(*command, cwd=tmp_path, SPARK_REMOTE="local[1]")

    (manifest,) = read_manifests(tmp_path / "out")
    assert manifest["engine"] == "connect"
    assert manifest["itemsets"] == 17
