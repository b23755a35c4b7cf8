"""A Spark failure becomes an error of a few lines that names its cause."""

import errno
import os
from pathlib import Path

from armspark import ErrorCode
from armspark.engine.spark import flow
from armspark.engine.spark.failures import translate_all_spark_errors
from tests.support.engines import on_spark, parametrize_engines
from tests.support.errors import raises_error
from tests.support.mining import write_config


@parametrize_engines("spark", slow=["connect"])
def test_python_task_failure_reports_exception_and_source_file(engine):
    def raise_permission_error(task_indices):
        raise PermissionError(errno.EACCES, "Permission denied", "/data/scratch")

    with raises_error(ErrorCode.SPARK_FAILED) as exception_info, translate_all_spark_errors(engine.session):
        engine.create_tasks(2).map_partitions(raise_permission_error).collect()

    error = exception_info.value
    (cause,) = error.fields["causes"]
    assert "Permission denied: '/data/scratch'" in cause
    assert Path(__file__).name in cause
    assert cause in error.message
    assert len(str(error).splitlines()) == 2


@on_spark
def test_jvm_task_failure_reports_cause_without_stack_trace(run_command, tmp_path):
    log_path = tmp_path / "log.csv"
    log_path.write_text("order,sku\n1,tea\n1,jam\n")
    condition = "assert_true(sku = 'tea', 'only tea') is null"
    config = {
        "input": {"path": str(log_path), "basket": "order", "item": "sku", "where": condition},
        "itemsets": {"min_count": 1},
        "rules": {"min_confidence": 0.5},
        "output": {"path": str(tmp_path / "out")},
    }

    result = run_command("mine", write_config(tmp_path, config), expected_status=1)

    assert result.error_code == ErrorCode.SPARK_FAILED
    assert "only tea" in result.err
    assert "\tat " not in result.err


@on_spark
def test_full_scratch_disk_raises_disk_full(engine):
    def write_to_full_device(task_indices):
        Path("/dev/full").write_bytes(b"1")

    with raises_error(ErrorCode.DISK_FULL) as exception_info:
        engine.create_tasks(2).map_partitions(write_to_full_device).collect()

    assert os.strerror(errno.ENOSPC) in exception_info.value.message
    assert "spark.local.dir" in exception_info.value.hint


@parametrize_engines("spark", slow=["connect"])
def test_shuffle_misrouted_value_raises_internal_error(engine, monkeypatch):
    swapped_addresses = flow.compute_task_addresses(2)[::-1]
    monkeypatch.setattr(flow, "compute_task_addresses", lambda task_count: swapped_addresses)

    with raises_error(ErrorCode.INTERNAL_ERROR):
        engine.create_tasks(1).map_partitions(lambda _: [(0, "a")]).shuffle(2).collect()
