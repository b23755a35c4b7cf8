"""Writing and publishing runs with ``RunWriter``, and their retention."""

import datetime
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import armspark
from armspark import ConfigError, ErrorCode, InputError
from armspark.store.publishers.latest_link import LatestLinkPublisher
from armspark.store.runs import open_run
from tests.support.engines import get_session, on_spark
from tests.support.errors import raises_error
from tests.support.polling import wait_until
from tests.support.publishing import build_one_row_table, create_writer, publish_run

POLL_TIMEOUT_SECONDS = 30


def list_run_names(output_directory):
    return {path.name for path in (output_directory / "runs").iterdir()}


def set_age(directory, age):
    """Set the modification time of ``directory`` and of its contents to ``age`` before now."""
    timestamp = time.time() - age.total_seconds()
    for path in [directory, *directory.rglob("*")]:
        os.utime(path, (timestamp, timestamp))


def test_publish_run_new_run_is_invisible_until_committed(store):
    engine, root_path = store
    output_path = f"{root_path}/daily [1]"
    old_run = publish_run(engine, output_path, 1)

    with create_writer(engine, output_path, 2) as writer:
        assert writer.write_table("rules", build_one_row_table(engine, n=2)).row_count == 1
        assert armspark.latest(output_path, get_session(engine)) == old_run.path
        new_run = writer.publish_run({"rules": 1})

    for path in (output_path, f"{output_path}/latest", new_run.path):
        assert open_run(path, engine.file_system) == new_run
    assert new_run.date == datetime.date(2026, 1, 2)
    assert (new_run.manifest["format_version"], new_run.manifest["rules"]) == (1, 1)
    assert next(new_run.open_table("rules").iter_batches()).to_pylist() == [{"n": 2}]
    entries = new_run.file_system.list_directory(new_run.path)
    assert [entry.name for entry in entries] == ["manifest.json", "rules"]


def test_publish_run_rerun_then_backfill_links_rerun(engine, tmp_path):
    first_run = publish_run(engine, tmp_path, 5)
    rerun = publish_run(engine, tmp_path, 5)
    backfill = publish_run(engine, tmp_path, 4)

    assert (first_run.is_latest, rerun.is_latest, backfill.is_latest) == (False, True, False)
    assert (tmp_path / "latest").readlink() == Path("runs", rerun.name)


def test_publish_run_same_date_last_to_finish_is_latest(engine, tmp_path):
    with create_writer(engine, tmp_path, 1) as slow_writer:
        publish_run(engine, tmp_path, 1)
        slow_writer.publish_run({})

    assert armspark.latest(tmp_path) == slow_writer.path


def test_publish_run_concurrent_jobs_keep_link_readable_and_end_on_latest(engine, tmp_path):
    publish_run(engine, tmp_path, 1)
    days = [*range(2, 14), *range(25, 13, -1)]

    with ThreadPoolExecutor(8) as pool:
        futures = [pool.submit(publish_run, engine, tmp_path, day) for day in days]
        while not all(future.done() for future in futures):
            assert json.loads((tmp_path / "latest/manifest.json").read_text())["finished"]

    assert len({future.result().path for future in futures}) == 24
    assert open_run(tmp_path / "latest").date == datetime.date(2026, 1, 25)


def test_publish_run_later_run_published_before_link_corrects_link(engine, tmp_path, monkeypatch):
    later_runs = []

    def link_after_later_run(publisher, run):
        monkeypatch.undo()
        later_runs.append(publish_run(engine, tmp_path, 2))
        publisher.publish_run(run)  # points the link back at the run of day 1

    monkeypatch.setattr(LatestLinkPublisher, "publish_run", link_after_later_run)

    publish_run(engine, tmp_path, 1)

    assert open_run(tmp_path / "latest").date == datetime.date(2026, 1, 2)
    assert (tmp_path / "latest").readlink() == Path("runs", later_runs[0].name)


def test_publish_run_marker_deleted_raises_run_deleted(engine, tmp_path):
    with create_writer(engine, tmp_path, 1) as writer:
        Path(writer.path, "_in_progress").unlink()
        with raises_error(ErrorCode.RUN_DELETED, path=writer.path):
            writer.publish_run({})

    with raises_error(ErrorCode.RUN_NOT_FOUND, InputError):
        open_run(tmp_path)


@pytest.mark.parametrize(
    ("first_run_day", "second_run_day", "expected_run_count"),
    [
        pytest.param(5, 6, 1, id="dated_by_start_time"),
        pytest.param(4, 4, 1, id="same_date"),
        pytest.param(3, 4, 2, id="different_dates"),
    ],
)
def test_publish_run_driver_restarted_after_midnight_publishes_same_run_once(
    engine, tmp_path, monkeypatch, first_run_day, second_run_day, expected_run_count
):
    def publish_attempt(attempt_number, start_day, run_day):
        start_time = datetime.datetime(2026, 1, start_day, tzinfo=datetime.UTC)
        monkeypatch.setattr("armspark.store.writer._get_utc_now", lambda: start_time)
        engine.application_attempt = ("application_1", attempt_number)
        publish_run(engine, tmp_path, run_day)

    publish_attempt(1, start_day=5, run_day=first_run_day)
    publish_attempt(2, start_day=6, run_day=second_run_day)

    assert len(list_run_names(tmp_path)) == expected_run_count


def test_exit_writer_on_interrupt_deletes_run_directory(store, tmp_path):
    engine, output_path = store
    old_run = publish_run(engine, output_path, 1)

    with pytest.raises(KeyboardInterrupt), create_writer(engine, output_path, 2) as writer:
        writer.write_json("summary.json", {})
        raise KeyboardInterrupt

    assert list_run_names(tmp_path) == {old_run.name}


def test_enter_writer_path_below_file_raises_output_unwritable(store, tmp_path):
    engine, root_path = store
    (tmp_path / "file").touch()
    output_path = f"{root_path}/file/out"

    with (
        raises_error(ErrorCode.OUTPUT_UNWRITABLE, ConfigError, path=output_path),
        create_writer(engine, output_path, 1),
    ):
        pytest.fail("The writer was entered.")


def test_enter_writer_latest_is_directory_raises_output_path_conflict(engine, tmp_path):
    (tmp_path / "latest").mkdir()

    with raises_error(ErrorCode.OUTPUT_PATH_CONFLICT, ConfigError, path=str(tmp_path / "latest")):
        publish_run(engine, tmp_path, 1)


def test_enter_writer_publisher_connection_error_propagates_unchanged(engine, tmp_path, monkeypatch):
    """Py4J raises this when the JVM has exited. It must not be reported as an unwritable output path."""

    def raise_connection_error(publisher):
        raise ConnectionRefusedError

    monkeypatch.setattr(LatestLinkPublisher, "prepare_target", raise_connection_error)

    with pytest.raises(ConnectionRefusedError):
        publish_run(engine, tmp_path, 1)


@on_spark
def test_create_writer_unknown_scheme_raises_output_unwritable(engine):
    with raises_error(ErrorCode.OUTPUT_UNWRITABLE, ConfigError, path="nosuch:///out") as exception_info:
        create_writer(engine, "nosuch:///out", 1)

    assert "nosuch" in str(exception_info.value.__cause__)


def test_keep_runs_backfill_keeps_latest_runs_and_current_run(store, tmp_path):
    engine, output_path = store
    runs_by_day = {day: publish_run(engine, output_path, day) for day in (2, 3, 4)}

    backfill = publish_run(engine, output_path, 1, keep_runs=2)

    assert list_run_names(tmp_path) == {backfill.name, runs_by_day[3].name, runs_by_day[4].name}

    latest_run = publish_run(engine, output_path, 5, keep_runs=1)

    assert list_run_names(tmp_path) == {latest_run.name}


def test_keep_runs_unpublished_directories_deletes_only_abandoned_runs(engine, tmp_path):
    abandoned_name = "2026-01-01_20260102T000000Z-00000001"
    recent_name = "2026-01-01_20260102T000000Z-00000002"
    foreign_names = ["notes", "2026-01-01_mine", f"{abandoned_name}.backup"]
    for name in [abandoned_name, recent_name, *foreign_names]:
        (tmp_path / "runs" / name / "rules").mkdir(parents=True)
    (tmp_path / "runs/2026-01-01_mine/manifest.json").write_text('{"format_version": 1}')
    for name in [abandoned_name, *foreign_names]:
        set_age(tmp_path / "runs" / name, datetime.timedelta(days=2))

    run = publish_run(engine, tmp_path, 2, keep_runs=1)

    assert list_run_names(tmp_path) == {run.name, recent_name, *foreign_names}


def test_keep_runs_old_directory_with_heartbeat_is_kept(engine, tmp_path, monkeypatch):
    monkeypatch.setattr("armspark.store.writer.HEARTBEAT_INTERVAL_SECONDS", 0.01)

    with create_writer(engine, tmp_path, 1) as slow_writer:
        marker_path = Path(slow_writer.path, "_in_progress")
        os.utime(marker_path, (0, 0))
        wait_until(lambda: marker_path.stat().st_mtime > 0, POLL_TIMEOUT_SECONDS)
        os.utime(slow_writer.path, (0, 0))

        publish_run(engine, tmp_path, 2, keep_runs=1)

        assert slow_writer.publish_run({}).name in list_run_names(tmp_path)


@pytest.fixture
def newer_format_run(engine, tmp_path):
    """A run in ``tmp_path`` whose stored manifest has format_version 2."""
    run = publish_run(engine, tmp_path, 1)
    Path(run.path, "manifest.json").write_text(json.dumps(run.manifest | {"format_version": 2}))
    return run


def test_keep_runs_newer_format_run_is_kept(engine, tmp_path, newer_format_run):
    publish_run(engine, tmp_path, 2, keep_runs=1)

    assert newer_format_run.name in list_run_names(tmp_path)


def test_open_run_newer_format_raises_unsupported_run_version(tmp_path, newer_format_run):
    with raises_error(
        ErrorCode.UNSUPPORTED_RUN_VERSION, InputError, path=newer_format_run.path, value=2, limit=1
    ) as exception_info:
        open_run(tmp_path)

    assert exception_info.value.hint
