"""Folders in which not every data file is part of the log: tables, streams and Databricks' writes."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any

from armspark.errors import ErrorCode, InputError
from armspark.inputs.folders import Folders, folders_above, parent_of
from armspark.io.errors import create_read_error
from armspark.io.file_system import FileInfo

DELTA_LOG = "_delta_log"

_SINK_LOG = "_spark_metadata"
_TRANSACTION = re.compile(r"-tid-(\d+)-")


def refuse_table_files(folders: Folders, paths: Collection[str], section: str) -> None:
    """Raise if one of these Parquet or ORC files belongs to a table, whose old files hold deleted rows."""
    for folder in sorted(
        {above for path in {parent_of(p) for p in paths} for above in folders_above(f"{path}/")}
    ):
        if kind := _kind_of_table(folders, folder):
            hint = f"Name it in Spark's catalog, with {section}.table instead of path."
            if folders.has(folder, DELTA_LOG):
                hint = (
                    f"Set {section}.path to {folder} itself, and choose rows with window or where. "
                    f"Or name it in Spark's catalog, with {section}.table instead of path."
                )
            raise InputError(
                ErrorCode.UNSUPPORTED_FORMAT,
                f"{folder} holds a table of {kind}, whose files include deleted and replaced rows.",
                hint=hint,
                setting=f"{section}.path",
                path=folder,
                table_format=kind,
            )


def committed(folders: Folders, entries: Sequence[FileInfo]) -> list[FileInfo]:
    """Leave out the files of writes that failed, were replayed or were replaced."""

    @cache
    def sink_files(folder: str) -> set[str] | None:
        if folders.has(folder, _SINK_LOG):
            return _files_of_sink(folders, f"{folder}/{_SINK_LOG}")
        return next(map(sink_files, folders_above(folder)), None)

    tests = {folder: _databricks_test(folders, folder) for folder in {parent_of(e.path) for e in entries}}
    return [
        entry
        for entry in entries
        if tests[folder := parent_of(entry.path)](entry.name)
        and ((names := sink_files(folder)) is None or entry.name in names)
    ]


def _kind_of_table(folders: Folders, folder: str) -> str | None:
    if folders.has(folder, DELTA_LOG):
        return "Delta"
    if folders.has(folder, ".hoodie"):
        return "Hudi"
    if folders.has(folder, "metadata") and any(map(_is_iceberg_version, _metadata(folders, folder))):
        return "Iceberg"
    is_acid = any(re.fullmatch(r"(delete_)?delta_0\d{6}_\d{7}\w*", name) for name in folders.listed(folder))
    return "Hive's transactions" if is_acid else None


def _metadata(folders: Folders, folder: str) -> Collection[str]:
    try:
        return folders.inside(f"{folder}/metadata")
    except OSError:  # a file of that name, or somebody else's folder
        return ()


def _is_iceberg_version(name: str) -> bool:
    return bool(re.fullmatch(r"(v\d+|\d+-[-\w]+)(\.gz)?\.metadata\.json(\.gz)?", name))


def _files_of_sink(folders: Folders, log: str) -> set[str]:
    """A batch lists its files, and a compacted one all so far. Names suffice, as the folder may move."""
    batches = {
        name: int(n[1]) for name in folders.inside(log) if (n := re.fullmatch(r"(\d+)(\.compact)?", name))
    }
    first = max((number for name, number in batches.items() if name.endswith(".compact")), default=0)

    def names_in(text: bytes) -> list[str]:
        return [json.loads(line)["path"].rpartition("/")[2] for line in text.splitlines()[1:]]

    lists = (_parsed(folders, f"{log}/{name}", names_in) for name, batch in batches.items() if batch >= first)
    return {name for names in lists for name in names}


def _databricks_test(folders: Folders, folder: str) -> Callable[[str], bool]:
    """Each write leaves a marker when it starts, and one with its files when it ends."""

    def changes_in(text: bytes) -> tuple[set[str], set[str]]:
        changes = json.loads(text)
        return set(changes["added"]), set(changes["removed"])

    markers = [re.fullmatch(r"_(started|committed)_(\w+)", name) for name in folders.listed(folder)]
    known = {marker[2] for marker in markers if marker}
    commits = [_parsed(folders, f"{folder}/{m[0]}", changes_in) for m in markers if m and m[1] == "committed"]
    added, removed = (set[str]().union(*(commit[side] for commit in commits)) for side in (0, 1))

    def is_committed(name: str) -> bool:
        transaction = _TRANSACTION.search(name) if known else None
        return name not in removed and (name in added or not transaction or transaction[1] not in known)

    return is_committed


def _parsed(folders: Folders, path: str, parse: Callable[[bytes], Any]) -> Any:
    try:
        return parse(folders.files.read_bytes(path))
    except (ValueError, KeyError, TypeError) as error:
        raise create_read_error(path, "it is not a valid list of committed files") from error
