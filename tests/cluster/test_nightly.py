"""conf/nightly.yaml, and the crontab entry of docs/nightly.md."""

import re
import subprocess

import pytest

import armspark
from armspark import CheckError, ErrorCode
from tests.support.errors import raises_error
from tests.support.manual import REPOSITORY_ROOT
from tests.support.scripts import build_numbered_catalog, generate_daily_tables, write_log

NIGHTLY_CONFIG_PATH = REPOSITORY_ROOT / "conf/nightly.yaml"


def read_cron_command(install_directory):
    """Return the manual's command as cron passes it to the shell, but without the delay between retries."""
    page = (REPOSITORY_ROOT / "docs/nightly.md").read_text()
    (command,) = re.findall(r"^0 2 \* \* \* (.*)", page, re.MULTILINE)
    return command.replace("/opt/armspark", str(install_directory)).replace("\\%", "%").replace("3600", "0")


def install_stub_command(install_directory, exit_statuses):
    """Write an ``armspark`` that prints its arguments, and exits with the next of ``exit_statuses``."""
    path = install_directory / ".venv/bin/armspark"
    path.parent.mkdir(parents=True)
    status_list = " ".join(str(status) for status in exit_statuses)
    # Each call adds one line to nightly.log, so the line count is the number of the call.
    path.write_text(f'#!/bin/sh\necho "$@"; set -- 0 {status_list}; shift $(wc -l <nightly.log); exit $1')
    path.chmod(0o755)


def test_nightly_config_mines_28_days_and_rejects_missing_last_day(spark, tmp_path):
    catalog = build_numbered_catalog(5000, seed=1)
    write_log(tmp_path / "log", generate_daily_tables(catalog, basket_count=30_000, day_count=30))
    overrides = [f"input.path={tmp_path}/log", f"output.path={tmp_path}/out", "output.table=nightly.basket"]

    run = armspark.run(spark, NIGHTLY_CONFIG_PATH, "2026-01-30", overrides)
    with raises_error(ErrorCode.LAST_DAY_CHECK_FAILED, CheckError, day="2026-01-31", count=0):
        armspark.run(spark, NIGHTLY_CONFIG_PATH, "2026-01-31", overrides)

    assert run.manifest["baskets"] == 28_000
    assert armspark.latest(tmp_path / "out") == run.path
    assert spark.table("nightly.basket_rules").count() == run.manifest["rules"] > 0
    spark.sql("DROP DATABASE nightly CASCADE")


@pytest.mark.parametrize(
    ("exit_statuses", "expects_mail"),
    [
        pytest.param([0], False, id="success"),
        pytest.param([4, 2, 0], False, id="success_after_retries"),
        pytest.param([1, 3], True, id="limit_is_not_retried"),
        pytest.param([4, 4, 4, 4], True, id="retries_exhausted"),
    ],
)
def test_cron_command_retries_except_after_limit_and_mails_only_failure(
    tmp_path, exit_statuses, expects_mail
):
    install_stub_command(tmp_path, exit_statuses)

    process = subprocess.run(["sh", "-c", read_cron_command(tmp_path)], capture_output=True, text=True)

    assert process.returncode == 0
    attempts = re.findall(r"--date \d{4}-\d\d-\d\d\n", (tmp_path / "nightly.log").read_text())
    assert len(attempts) == len(exit_statuses)
    assert bool(process.stdout) == expects_mail  # cron mails any output
