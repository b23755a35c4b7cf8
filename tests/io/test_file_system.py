"""``FileSystem`` and ``HadoopFileSystem`` must behave alike."""

import os

import pytest

from armspark import ConfigError, ErrorCode
from armspark.engine.spark.hadoop import HadoopFileSystem
from armspark.engine.spark.settings import apply_sql_settings
from armspark.inputs.folders import Folders
from armspark.io.file_system import FileSystem, escape_glob
from tests.support.errors import raises_error

NAME_WITH_SPECIAL_CHARACTERS = "dt=1 %20é [x]; y"


def expand_glob(file_system, pattern):
    return Folders(file_system).matching(pattern)


def test_file_system_special_characters_round_trip_through_all_operations(store, tmp_path):
    engine, root_path = store
    file_system = engine.file_system
    path = f"{root_path}/{NAME_WITH_SPECIAL_CHARACTERS}/a.csv"
    local_path = tmp_path / NAME_WITH_SPECIAL_CHARACTERS / "a.csv"
    content = os.urandom(200_000)

    file_system.write_bytes(path, b"old")
    file_system.write_bytes(path, content)

    assert local_path.read_bytes() == content
    assert file_system.read_bytes(path) == content
    with file_system.open_file(path) as file:
        file.seek(-4, os.SEEK_END)
        assert file.read() == content[-4:]

    directory_info, file_info = file_system.list_directory(root_path, is_recursive=True)

    assert (directory_info.name, directory_info.is_directory) == (NAME_WITH_SPECIAL_CHARACTERS, True)
    assert (file_info.path, file_info.is_directory, file_info.size) == (path, False, len(content))
    assert file_info.modified_time_ms == local_path.stat().st_mtime_ns // 10**6
    assert expand_glob(file_system, f"{root_path}/dt=*/{{a,b}}.csv") == [file_info]
    assert expand_glob(file_system, escape_glob(path)) == [file_info]

    file_system.delete_path(directory_info.path)

    assert list(tmp_path.iterdir()) == []


def test_file_system_missing_path_raises_only_on_read(store):
    engine, root_path = store
    file_system = engine.file_system
    path = f"{root_path}/missing"

    assert file_system.get_file_info(path) is None
    assert file_system.list_directory(path) == []
    assert expand_glob(file_system, path) == []
    assert expand_glob(file_system, f"{path}*") == []
    with pytest.raises(FileNotFoundError):
        file_system.read_bytes(path)


def test_qualify_path_relative_path_resolves_against_working_directory(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    assert HadoopFileSystem(spark).qualify_path("out/") == f"{tmp_path}/out"


def test_qualify_path_file_uri_drops_scheme(tmp_path):
    assert FileSystem().qualify_path(f"file://{tmp_path}/out") == f"{tmp_path}/out"


def test_qualify_path_without_scheme_uses_default_file_system(spark, viewfs):
    with apply_sql_settings(spark, {"fs.defaultFS": viewfs.removesuffix("data")}):
        file_system = HadoopFileSystem(spark)

    assert file_system.qualify_path("/data/out") == f"{viewfs}/out"
    assert file_system.qualify_path("file:///tmp/out") == "file:/tmp/out"


def test_list_directory_unknown_scheme_raises_unsupported_file_system():
    with raises_error(ErrorCode.UNSUPPORTED_FILE_SYSTEM, ConfigError, path="nosuch:///out"):
        FileSystem().list_directory("nosuch:///out")


def test_list_directory_through_hadoop_equals_arrow_listing(spark, tmp_path):
    directory = tmp_path / NAME_WITH_SPECIAL_CHARACTERS
    directory.mkdir()
    (directory / "a, b.csv").write_text("abc")
    file_system = HadoopFileSystem(spark)
    file_system.get_local_path = lambda path: None  # disables the delegation of local paths to Arrow

    actual = file_system.list_directory(f"file:{tmp_path}", is_recursive=True)

    assert actual == FileSystem().list_directory(f"file:{tmp_path}", is_recursive=True)


@pytest.mark.parametrize(
    "pattern",
    ["*", "*/*.csv", "d=?", "d=[12]/*", "d=[^1]", "d={1,1{0,1}}/{a,b}.csv", "\\[x\\]", "*/*/*", "d=1/a.csv"],
)
def test_expand_glob_pattern_matches_same_paths_as_hadoop(spark, tmp_path, pattern):
    for name in ("d=1/a.csv", "d=1/b.json", "d=2/a.csv", "d=10/b.csv", "[x]/a.csv", "x"):
        FileSystem().write_bytes(f"{tmp_path}/{name}", b"")
    hadoop_path = spark._jvm.org.apache.hadoop.fs.Path(f"{tmp_path}/{pattern}")
    hadoop_statuses = hadoop_path.getFileSystem(spark._jsc.hadoopConfiguration()).globStatus(hadoop_path)
    expected = sorted(status.getPath().toString() for status in hadoop_statuses)

    entries = expand_glob(FileSystem(), f"{tmp_path}/{pattern}")

    assert sorted(f"file:{entry.path}" for entry in entries) == expected
