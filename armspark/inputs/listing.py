"""Decide which files are the log. No reader lists any by itself."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import pyarrow as pa

from armspark.engine.base import Engine
from armspark.errors import ErrorCode, InputError
from armspark.inputs.delta import delta_files, needs_catalog
from armspark.inputs.folders import Folders, parent_of
from armspark.inputs.log_files import LogFile, partition_types, partition_values, reading
from armspark.inputs.table_folders import DELTA_LOG, committed, refuse_table_files
from armspark.io.file_system import FileInfo

_PARTITION_FOLDERS = re.compile(r"(?:/[^/=]+=[^/]*)+(?=/)")


@dataclass(frozen=True)
class Listing:
    files: Sequence[LogFile]  # by name
    partitions: Mapping[str, pa.DataType]
    outer: Collection[str] = ()  # partitions that the path itself names, which a file's own column beats
    is_delta: bool = False

    def without(self, partitions: Collection[str]) -> Listing:
        def rest(values: Mapping[str, object]) -> dict:
            return {name: value for name, value in values.items() if name not in partitions}

        files = [replace(file, partitions=rest(file.partitions)) for file in self.files]
        return Listing(files, rest(self.partitions), set(self.outer) - set(partitions), self.is_delta)


def list_files(engine: Engine, patterns: Sequence[str], section: str) -> Listing:
    """Return the files under some paths or globs. Each pattern must find one."""
    folders, found = Folders(engine.file_system), dict[str, LogFile]()
    inner: set[str] = set()
    stated: dict[str, pa.DataType] = {}  # by Delta tables
    is_delta = False
    for pattern in patterns:
        with reading(pattern):
            exact = engine.file_system.get_file_info(path := engine.file_system.qualify_path(pattern))
            roots = [exact] if exact else folders.matching(path)
            entries = {root: folders.files_under(root) for root in roots}
            tables = [root for root in roots if root.is_directory and folders.has(root.path, DELTA_LOG)]
            plain = [(root, entry) for root in roots if root not in tables for entry in entries[root]]
            files = _described(folders, [entry for _, entry in plain], section)
            for table in tables:
                if not engine.can_tasks_open(table.path):
                    raise needs_catalog(table.path, "it is not on a local disk", section)
                own, kinds = delta_files(folders, table, section)
                files, stated, is_delta = files + own, stated | kinds, True
        if not roots:
            raise InputError(
                ErrorCode.PATH_NOT_FOUND,
                f"{path} does not exist.",
                hint=f"Correct {section}.path.",
                setting=f"{section}.path",
                path=path,
            )
        if not files:
            raise InputError(
                ErrorCode.NO_INPUT_FILES,
                f"{pattern} holds no files, apart from any whose name starts with . or _, "
                "and any that a write did not commit.",
                hint=f"Correct {section}.path, or run the job again after the data is loaded.",
                setting=f"{section}.path",
                path=pattern,
            )
        below = {parent_of(entry.path[len(root.path) :]) for root, entry in plain}
        inner |= {name for folder in below for name in partition_values(folder)}
        found |= {file.path: file for file in files}
    files = [replace(found[path], number=n) for n, path in enumerate(_without_links(engine, found))]
    partitions = partition_types(files) | stated
    return Listing(files, partitions, partitions.keys() - inner - stated.keys(), is_delta)


def _described(folders: Folders, entries: Sequence[FileInfo], section: str) -> list[LogFile]:
    @cache
    def partitions_in(folder: str) -> tuple[str, dict[str, str | None]]:
        runs = list(_PARTITION_FOLDERS.finditer(f"{folder}/"))
        return (folder[: runs[-1].start()] or "/", partition_values(runs[-1][0])) if runs else ("", {})

    files = [
        LogFile(entry.path, entry.size, entry.modified_time_ms, *partitions_in(parent_of(entry.path)))
        for entry in committed(folders, entries)
    ]
    paths = {parent_of(f.path): f.path for f in files if f.format in ("parquet", "orc", None)}.values()
    linked = {os.path.realpath(local) for path in paths if (local := folders.files.get_local_path(path))}
    refuse_table_files(folders, {*paths, *map(folders.files.qualify_path, linked)}, section)
    return files


def _without_links(engine: Engine, paths: Collection[str]) -> list[str]:
    """Keep one path to each file: its own if that is among them, as a link's folder may be no partition."""
    on_disk = {
        folder: engine.file_system.get_local_path(folder or "/") for folder in set(map(parent_of, paths))
    }

    @cache
    def resolved(path: str) -> tuple[str, int]:
        """Return where a path leads, and through how many links."""
        if not path:
            return "", 0
        folder, links = resolved(parent_of(path))
        own = f"{folder}/{path.rpartition('/')[2]}"
        return (os.path.realpath(own), links + 1) if os.path.islink(own) else (own, links)  # noqa: PTH114

    targets = {
        path: resolved(f"{folder}/{path.rpartition('/')[2]}")
        if (folder := on_disk[parent_of(path)])
        else (path, 0)
        for path in paths
    }
    nearest_last = sorted(paths, key=lambda path: (targets[path][1], path), reverse=True)
    return sorted({targets[path][0]: path for path in nearest_last}.values())
