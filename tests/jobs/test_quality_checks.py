"""The quality checks and the order of runs: a run from bad input must not replace a good one."""

import datetime
import json
import re
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import armspark
from armspark import CheckError, ErrorCode
from armspark.store.itemset_reader import load_itemsets
from armspark.store.runs import open_run
from tests.cli.output import find_line
from tests.support.engines import every_engine_in_ci
from tests.support.errors import raises_error
from tests.support.manual import REPOSITORY_ROOT
from tests.support.mining import run_job, write_config

LAST_DAY = datetime.date(2026, 1, 30)  # a Friday
ONE_DAY = datetime.timedelta(days=1)
TODAY = datetime.datetime.now(datetime.UTC).date()

CONFIG = {
    "input": {"path": "log.csv", "basket": "order", "item": "sku", "window": {"column": "day", "days": 28}},
    "itemsets": {"min_count": 2},
    "rules": {"min_confidence": 0.5},
    "output": {"path": "out", "keep_runs": 1},
}

# Row counts by day. Each list of a log ends on its last day.
SIX_DAYS = [100] * 6
NORMAL_LOG = [100] * 28
LARGER_LOG = [120] * 28
INCOMPLETE_LOG = [100] * 27 + [4]

SUCCESS = 0
INVALID_CONFIG = 2
CHECK_FAILED = 4


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Run each test in a directory that holds ``CONFIG`` as conf.yaml."""
    monkeypatch.chdir(tmp_path)
    write_config(tmp_path, CONFIG)


@pytest.fixture
def mine_log(run_command):
    """A function that calls ``write_log``, and then runs ``armspark mine`` with the given options."""

    def write_and_mine(row_counts, *options, basket_size=2, date=LAST_DAY, expected_status=SUCCESS):
        write_log(row_counts, basket_size, date)
        return run_command("mine", "conf.yaml", "--date", date, *options, expected_status=expected_status)

    return write_and_mine


def write_log(row_counts, basket_size=2, last_day=LAST_DAY):
    """Write log.csv with ``row_counts`` on the days up to ``last_day``. All baskets have the same items."""
    lines = ["day,order,sku\n"]
    for days_before, row_count in enumerate(reversed(row_counts)):
        day = last_day - days_before * ONE_DAY
        for row_index in range(row_count):
            basket_index, item_index = divmod(row_index, basket_size)
            lines.append(f"{day},{day}/{basket_index},item {item_index}\n")
    Path("log.csv").write_text("".join(lines))


def list_run_names():
    return sorted(path.name for path in Path("out/runs").iterdir())


def assert_rules_check_fails(engine, *overrides, tables, counts, previous_counts, date=LAST_DAY):
    """Mine log.csv, and assert that ``checks.rules`` rejects ``tables``, which have these row counts."""
    with raises_error(ErrorCode.RULES_CHECK_FAILED, CheckError, tables=tables) as exception_info:
        run_job(engine, "conf.yaml", *overrides, date=date)
    fields = exception_info.value.fields
    assert [fields["counts"][table] for table in tables] == counts
    assert [fields["previous_counts"][table] for table in tables] == previous_counts


# checks.last_day


@every_engine_in_ci
def test_last_day_check_incomplete_day_fails_before_mining_and_keeps_previous_run(mine_log):
    successful_result = mine_log(NORMAL_LOG, date=LAST_DAY - ONE_DAY)
    run_names = list_run_names()

    result = mine_log(INCOMPLETE_LOG, expected_status=CHECK_FAILED)

    assert result.error_code == ErrorCode.LAST_DAY_CHECK_FAILED
    assert result.out == ""
    assert list_run_names() == run_names
    message = find_line(result.err, ErrorCode.LAST_DAY_CHECK_FAILED)
    assert "Friday" in message
    assert re.findall(r"\d[\d%-]*", message) == ["2026-01-30", "4", "25%", "100"]
    assert "Pass 1" in successful_result.err  # the name of the first mining stage
    assert "Pass 1" not in result.err


def test_last_day_check_force_option_publishes_with_note(mine_log):
    result = mine_log(INCOMPLETE_LOG, "--force")

    manifest = open_run("out").manifest
    note = manifest["notes"][0]
    assert "--force" in note
    assert "checks.last_day" in note
    assert note in result.out
    assert list(manifest["rows_by_day"].items())[-2:] == [("2026-01-29", 100), ("2026-01-30", 4)]


def test_last_day_check_in_python_raises_unless_forced():
    write_log(INCOMPLETE_LOG)

    with raises_error(ErrorCode.LAST_DAY_CHECK_FAILED, CheckError, day="2026-01-30", count=4, baseline=100):
        armspark.run(None, "conf.yaml", LAST_DAY)
    assert armspark.run(None, "conf.yaml", LAST_DAY, force=True).is_latest


BASELINE_CASES = {
    "at_threshold": ([100] * 27 + [25], SUCCESS),
    "below_threshold": ([100] * 27 + [24], CHECK_FAILED),
    "no_rows": ([100] * 27 + [0], CHECK_FAILED),
    "weekday_always_empty": ([*SIX_DAYS, 0] * 4, SUCCESS),
    "weekday_always_low": ([*SIX_DAYS, 10] * 4, SUCCESS),
    "one_earlier_weekday_empty": ([*SIX_DAYS, 100, *SIX_DAYS, 0, *SIX_DAYS, 100, *SIX_DAYS, 4], CHECK_FAILED),
    "one_earlier_weekday_high": ([*SIX_DAYS, 100, *SIX_DAYS, 900, *SIX_DAYS, 100, *SIX_DAYS, 30], SUCCESS),
    "short_log": ([100, 100, 4], CHECK_FAILED),
    "short_log_with_low_day": ([100, 16, 4], SUCCESS),
    "short_log_with_empty_day": ([100, 0, 4], CHECK_FAILED),
    "no_rows_for_three_weeks": ([100] * 8 + [0] * 20, CHECK_FAILED),
    "low_day_after_outage": ([100] * 11 + [0] * 16 + [4], CHECK_FAILED),
    "only_earlier_weekday_empty": ([*SIX_DAYS, 0, *SIX_DAYS, 4], CHECK_FAILED),
    "single_day": ([4], SUCCESS),
}


@pytest.mark.parametrize(("row_counts", "expected_status"), BASELINE_CASES.values(), ids=BASELINE_CASES)
def test_last_day_check_row_counts_determine_exit_status(mine_log, row_counts, expected_status):
    mine_log(row_counts, expected_status=expected_status)


@pytest.mark.parametrize(
    ("override", "expected_status"),
    [
        ("checks.last_day=0", SUCCESS),
        ("checks.last_day=4%", SUCCESS),
        ("checks.last_day=5%", CHECK_FAILED),
        ("checks.last_day=25", INVALID_CONFIG),
        ("input.window.days=3", CHECK_FAILED),
        ("input.window={column: day, from: 2026-01-01}", SUCCESS),
        ("input.window.require_last_day=true", CHECK_FAILED),
    ],
)
def test_last_day_check_settings_determine_exit_status(mine_log, override, expected_status):
    mine_log(INCOMPLETE_LOG, "--set", override, expected_status=expected_status)


def test_last_day_check_window_starts_on_empty_weekday_passes(mine_log):
    mine_log([0, *SIX_DAYS, 0], "--set", "input.window.days=8", expected_status=SUCCESS)


def test_last_day_check_log_without_earlier_days_uses_previous_run_counts(mine_log):
    mine_log(NORMAL_LOG, date=LAST_DAY - ONE_DAY)

    result = mine_log([4], expected_status=CHECK_FAILED)

    assert result.error_code == ErrorCode.LAST_DAY_CHECK_FAILED


@pytest.mark.parametrize("row_format", ["{day},{index},", "{day},,tea"], ids=["null_item", "null_key"])
def test_last_day_check_unusable_rows_are_not_counted(engine, row_format):
    write_log([100] * 27 + [0])
    with Path("log.csv").open("a") as file:
        file.writelines(row_format.format(day=LAST_DAY, index=index) + "\n" for index in range(100))

    with raises_error(ErrorCode.LAST_DAY_CHECK_FAILED, count=0):
        run_job(engine, "conf.yaml", date=LAST_DAY)


def test_last_day_check_online_retail_year_fails_on_holidays_and_two_december_days(public_data, tmp_path):
    options = pa.csv.ConvertOptions(column_types={"InvoiceNo": pa.string(), "StockCode": pa.string()})
    for path in (public_data / "online-retail/by-day").iterdir():
        rows = pa.csv.read_csv(path, convert_options=options).filter(pc.field("Quantity") > 0)
        partition_directory = tmp_path / f"log/dt={path.name[:10]}"
        partition_directory.mkdir(parents=True)
        table = pa.table({"order_id": rows["InvoiceNo"], "sku": rows["StockCode"]})
        pq.write_table(table, partition_directory / "a.parquet")
    overrides = [
        f"input.path={tmp_path}/log",
        f"output.path={tmp_path}/out",
        "output.table=",
        "itemsets.min_support=1%",
    ]
    days = [datetime.date(2010, 12, 10) + offset * ONE_DAY for offset in range(365)]
    days_without_rows = [day for day in days if not (tmp_path / f"log/dt={day}").exists()]
    holidays = [str(day) for day in days_without_rows if f"{day:%a}" != "Sat"]  # no Saturday has rows

    failed_days = []
    for day in days:
        try:
            armspark.run(None, REPOSITORY_ROOT / "conf/nightly.yaml", day, overrides)
        except CheckError:
            failed_days.append(str(day))

    assert failed_days == ["2010-12-19", "2010-12-22", *holidays]
    assert len(failed_days) == 18


# checks.rules


@every_engine_in_ci
def test_rules_check_empty_result_keeps_previous_run_unless_forced(mine_log):
    mine_log(NORMAL_LOG)
    (run_name,) = list_run_names()

    result = mine_log(NORMAL_LOG, basket_size=1, expected_status=CHECK_FAILED)

    assert result.error_code == ErrorCode.RULES_CHECK_FAILED
    assert list_run_names() == [run_name]
    assert re.findall(r"\d+", find_line(result.err, run_name))[:2] == ["0", "2"]  # the two rule counts

    mine_log(NORMAL_LOG, "--force", basket_size=1)

    assert open_run("out").manifest["rules"] == 0


@pytest.mark.parametrize(
    ("options", "date", "expected_status"),
    [
        ([], LAST_DAY, CHECK_FAILED),
        (["--set", "son.chunks=2", "output.keep_runs=5", "limits.max_rules=99"], LAST_DAY, CHECK_FAILED),
        (["--set", "checks.rules=0"], LAST_DAY, SUCCESS),
        (["--set", "checks.rules=2/180"], LAST_DAY, SUCCESS),
        (["--set", "checks.rules=3/180"], LAST_DAY, CHECK_FAILED),
        (["--set", "itemsets.min_count=3"], LAST_DAY, SUCCESS),
        (["--set", "rules.min_confidence=0.6"], LAST_DAY, SUCCESS),
        ([], LAST_DAY - ONE_DAY, SUCCESS),
    ],
)
def test_rules_check_fails_only_if_replaced_run_has_same_settings(mine_log, options, date, expected_status):
    mine_log(NORMAL_LOG, basket_size=5)  # 180 rules

    mine_log(NORMAL_LOG, *options, date=date, expected_status=expected_status)  # 2 rules


def test_rules_check_after_rules_job_with_other_threshold_compares_itemsets(engine, mine_log, run_command):
    mine_log(LARGER_LOG, basket_size=6)
    run_command("rules", "conf.yaml", "--set", "rules.min_confidence=0.6")
    write_log(LARGER_LOG, basket_size=1)

    assert_rules_check_fails(engine, tables=["itemsets"], counts=[1], previous_counts=[63])


def test_rules_check_capped_rule_count_fails_on_itemset_count(engine, mine_log):
    mine_log(LARGER_LOG, "--set", "rules.top.k=2", basket_size=6)
    write_log(LARGER_LOG)

    assert_rules_check_fails(engine, "rules.top.k=2", tables=["itemsets"], counts=[3], previous_counts=[63])


def test_rules_check_run_of_first_release_counts_as_same_settings(engine, tmp_path):
    shutil.copytree(REPOSITORY_ROOT / "tests/store/stored/0.1.0", "out")
    Path("log.csv").write_text("order_id,sku,name,region\n1,tea,Tea,north\n")
    columns = {"basket": "order_id", "item": "sku", "label": "name", "segment_by": "region"}
    write_config(tmp_path, CONFIG | {"input": {"path": "log.csv", **columns}, "output": {"path": "out"}})

    assert_rules_check_fails(
        engine, tables=["rules", "itemsets"], counts=[0, 0], previous_counts=[40, 17], date=None
    )


# The order of runs


def test_mine_previous_run_is_compared_in_manifest_and_summary(mine_log):
    mine_log(NORMAL_LOG, "--set", "output.keep_runs=", date=LAST_DAY - 2 * ONE_DAY)
    first_run = open_run("out")

    result = mine_log(LARGER_LOG, "--set", "output.keep_runs=", basket_size=3)
    backfill_result = mine_log(NORMAL_LOG, date=LAST_DAY - ONE_DAY)

    assert find_line(result.out, "2026-01-28").endswith(
        "baskets -280 (-20.0%), itemsets +4 (+133.3%), rules +10 (+500.0%)"
    )
    assert open_run("out").manifest["previous"] == {
        "run": first_run.name,
        "date": "2026-01-28",
        "counts": {"baskets": 1400, "itemsets": 3, "rules": 2},
        "change": {"baskets": -280, "itemsets": 4, "rules": 10},
        "changed_settings": [],
    }
    # The backfill is compared with the run before its own date, which has the same counts.
    backfill_comparison = find_line(backfill_result.out, "2026-01-28")
    assert "baskets" in backfill_comparison
    assert re.findall(r"\d[\d-]*", backfill_comparison) == ["2026-01-28"]


def test_mine_date_tomorrow_succeeds(mine_log):
    mine_log([100], date=TODAY + ONE_DAY, expected_status=SUCCESS)


@pytest.mark.parametrize("command", ["mine", "check"])
def test_command_date_after_tomorrow_reports_date_in_future(run_command, command):
    write_log([100], last_day=TODAY + ONE_DAY)

    result = run_command(command, "conf.yaml", "--date", TODAY + 3 * ONE_DAY, expected_status=INVALID_CONFIG)

    assert result.error_code == ErrorCode.DATE_IN_FUTURE


def test_mine_window_ending_in_future_dates_run_today(mine_log, run_command):
    mine_log([100])

    run_command("mine", "conf.yaml", "--set", "input.window={column: day, to: 2099-12-31}")

    assert TODAY <= open_run("out").date <= TODAY + ONE_DAY


def test_mine_future_dated_run_of_earlier_release_is_replaced(mine_log):
    mine_log([100])
    run_directory = Path(open_run("out").path).rename("out/runs/2062-01-29_20260130T020000Z-0123abcd")
    manifest_path = run_directory / "manifest.json"
    manifest_path.write_text(json.dumps(json.loads(manifest_path.read_text()) | {"date": "2062-01-29"}))

    mine_log([100], date=LAST_DAY + ONE_DAY)

    assert [name[:10] for name in list_run_names()] == ["2026-01-31"]


def test_rules_job_concurrent_mine_finishes_first_and_stays_latest(mine_log, run_command, monkeypatch):
    mine_log(NORMAL_LOG)

    def load_itemsets_then_mine(run):
        itemsets = load_itemsets(run)
        mine_log(LARGER_LOG, basket_size=3)
        return itemsets

    monkeypatch.setattr("armspark.jobs.rules.load_itemsets", load_itemsets_then_mine)

    result = run_command("rules", "conf.yaml")

    latest_run = open_run("out")
    assert latest_run.manifest["itemsets"] == 7
    assert json.loads(Path("out/latest/manifest.json").read_text()) == latest_run.manifest
    # The summary has one note besides those of the manifest, and it names the job that superseded this one.
    (rules_run_name,) = set(list_run_names()) - {latest_run.name}
    stored_notes = open_run(f"out/runs/{rules_run_name}").manifest["notes"]
    printed_notes = re.findall(r"^Note: (.*)", result.out, re.MULTILINE)
    assert printed_notes[:-1] == stored_notes
    assert "mine" in printed_notes[-1]
