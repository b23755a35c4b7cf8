"""Access files on a local disk, or on an object store that Arrow supports."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.fs

from armspark.errors import ConfigError, ErrorCode

_SCHEME_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:(?=/)")
_FILE_SCHEME_PATTERN = re.compile(r"^file:(//(localhost)?)?(?=/)")
# Splits s3://bucket/key into the store's URI, s3://bucket, and the path within the store, /key.
_STORE_AND_PATH_PATTERN = re.compile(r"(.*?:(?://[^/]*)?)(.*)", re.DOTALL)
_ARROW_SCHEMES = ("s3:", "gs:")
_ARROW_LOCAL_FILE_SYSTEM = pa.fs.LocalFileSystem()
_NANOSECONDS_PER_MILLISECOND = 10**6


@dataclass(frozen=True)
class FileInfo:
    """The metadata of a file or a directory.

    Attributes:
        path: The qualified path.
        is_directory: False for a file.
        size: The file's size in bytes, or 0 for a directory.
        modified_time_ms: The modification time in milliseconds since the epoch, or 0 if it is unknown.
    """

    path: str
    is_directory: bool
    size: int
    modified_time_ms: int

    @property
    def name(self) -> str:
        """The last component of the path."""
        return self.path.rpartition("/")[2]


def needs_hadoop(path: str) -> bool:
    """Return True if a job accesses ``path`` through Hadoop, with Spark's settings and credentials."""
    return bool(_SCHEME_PATTERN.match(path)) and not path.startswith(("file:", *_ARROW_SCHEMES))


def escape_glob(path: str) -> str:
    """Return the glob pattern that matches only ``path``. Spark's readers treat every path as a pattern."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)


def get_uri_key(uri: str) -> tuple[str, str]:
    """Return the authority and the path of ``uri``, as a key for comparing URIs.

    Hadoop formats the same path as both ``file:/a`` and ``file:///a``, so the strings cannot be compared.
    """
    parts = urlsplit(uri.replace("?", "%3F").replace("#", "%23"))
    return parts.netloc, parts.path


@contextlib.contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a hidden temporary path beside ``path``, and rename it to ``path`` if the block succeeds.

    The block must create a file or a symbolic link at the temporary path. It is removed if the block fails.
    """
    temporary_path = path.with_name(f".{uuid.uuid4().hex}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


class FileSystem:
    """File operations on local paths and on the URIs that Arrow supports.

    The methods take *qualified* paths, as ``qualify_path`` returns them. They raise ``OSError`` if an
    operation fails, and ``ConfigError`` if Arrow cannot open the path's store.

    Attributes:
        is_default_local: Whether a path without a scheme is on the local disk. It is not if Hadoop's default
            file system is another one.
    """

    is_default_local = True

    def qualify_path(self, path: str | os.PathLike[str]) -> str:
        """Return ``path`` as an absolute path that Spark also accepts.

        A local path has no scheme, unless the default file system is not the local one.
        """
        path = os.fspath(path)
        if self.get_local_path(path) is None:
            return path.rstrip("/")
        local_path = _FILE_SCHEME_PATTERN.sub("", path)
        absolute_path = os.path.abspath(os.path.expanduser(local_path))  # noqa: PTH100, PTH111
        return absolute_path if self.is_default_local else f"file:{absolute_path}"

    def to_uri(self, path: str) -> str:
        """Return ``path`` with a scheme, for a session that may have another default file system."""
        return path if _SCHEME_PATTERN.match(path) else f"file:{path}"

    def get_local_path(self, path: str) -> Path | None:
        """Return ``path`` as a path on this machine's disk, or None if it is on another store."""
        if _FILE_SCHEME_PATTERN.match(path):
            return Path(_FILE_SCHEME_PATTERN.sub("", path))
        if self.is_default_local and not _SCHEME_PATTERN.match(path):
            return Path(path)
        return None

    def get_file_info(self, path: str) -> FileInfo | None:
        """Return the metadata of ``path``, or None if it does not exist."""
        arrow_file_system, arrow_path = self._resolve_arrow_path(path)
        arrow_info = arrow_file_system.get_file_info(arrow_path)
        if arrow_info.type == pa.fs.FileType.NotFound:
            return None
        return _convert_file_info(path, arrow_info)

    def list_directory(self, directory: str, *, is_recursive: bool = False) -> list[FileInfo]:
        """List the files and subdirectories of a directory, sorted by path.

        Args:
            directory: The directory. If it does not exist, the list is empty.
            is_recursive: Whether to include the contents of all subdirectories.
        """
        arrow_file_system, arrow_path = self._resolve_arrow_path(directory)
        selector = pa.fs.FileSelector(arrow_path, allow_not_found=True, recursive=is_recursive)
        qualified_prefix = directory.rstrip("/")
        arrow_prefix_length = len(arrow_path.rstrip("/"))
        file_infos = [
            _convert_file_info(qualified_prefix + arrow_info.path[arrow_prefix_length:], arrow_info)
            for arrow_info in arrow_file_system.get_file_info(selector)
            if arrow_info.type != pa.fs.FileType.NotFound
        ]
        return sorted(file_infos, key=lambda file_info: file_info.path)

    def open_file(self, path: str) -> BinaryIO:
        """Open the file at ``path`` for reading and seeking."""
        arrow_file_system, arrow_path = self._resolve_arrow_path(path)
        return arrow_file_system.open_input_file(arrow_path)

    def read_bytes(self, path: str) -> bytes:
        """Return the contents of the file at ``path``."""
        with self.open_file(path) as file:
            return file.read()

    @contextlib.contextmanager
    def create_file(self, path: str) -> Iterator[BinaryIO]:
        """Open ``path`` for writing. Readers see the file only once it is closed.

        On a local disk, the parent directory must exist.
        """
        if local_path := self.get_local_path(path):
            with write_atomically(local_path) as temporary_path, pa.OSFile(str(temporary_path), "wb") as file:
                yield file
        else:
            # An object store publishes an object atomically, so no temporary name is needed.
            arrow_file_system, arrow_path = self._resolve_arrow_path(path)
            with arrow_file_system.open_output_stream(arrow_path) as file:
                yield file

    def write_bytes(self, path: str, data: bytes) -> None:
        """Write ``data`` to the file at ``path``, and create its parent directories."""
        if local_path := self.get_local_path(path):
            local_path.parent.mkdir(parents=True, exist_ok=True)
        with self.create_file(path) as file:
            file.write(data)

    def delete_path(self, path: str) -> None:
        """Delete the file or the directory tree at ``path``, if it exists."""
        local_path = self.get_local_path(path)
        with contextlib.suppress(FileNotFoundError):  # a concurrent job may be deleting it too
            if local_path is None:
                self._delete_remote_path(path)
            elif local_path.is_dir() and not local_path.is_symlink():
                shutil.rmtree(local_path)
            else:
                local_path.unlink()

    def _delete_remote_path(self, path: str) -> None:
        file_info = self.get_file_info(path)
        if file_info is None:
            return
        arrow_file_system, arrow_path = self._resolve_arrow_path(path)
        if file_info.is_directory:
            arrow_file_system.delete_dir(arrow_path)
        else:
            arrow_file_system.delete_file(arrow_path)

    def _resolve_arrow_path(self, path: str) -> tuple[pa.fs.FileSystem, str]:
        """Return the Arrow file system that holds ``path``, and the path within it."""
        if self.is_default_local and path.startswith("/"):
            # Fast path for inputs of many files: it does not construct a Path for each.
            return _ARROW_LOCAL_FILE_SYSTEM, path
        if local_path := self.get_local_path(path):
            return _ARROW_LOCAL_FILE_SYSTEM, str(local_path)
        store_uri, path_in_store = _STORE_AND_PATH_PATTERN.findall(path)[0]
        try:
            arrow_file_system, root_path = _open_arrow_file_system(re.sub("^s3a:", "s3:", store_uri))
        except (pa.ArrowException, OSError) as error:
            raise ConfigError(
                ErrorCode.UNSUPPORTED_FILE_SYSTEM,
                f"Cannot access {path} without Spark's JVM: {error}",
                hint=(
                    "Copy it to a local disk, or use a classic Spark session. "
                    "On Spark Connect, read it as a DataFrame or a table."
                ),
                path=path,
            ) from error
        return arrow_file_system, root_path.rstrip("/") + path_in_store


@functools.cache
def _open_arrow_file_system(store_uri: str) -> tuple[pa.fs.FileSystem, str]:
    """Return Arrow's file system for a URI such as ``s3://bucket``, and the path of that root within it."""
    return pa.fs.FileSystem.from_uri(f"{store_uri}/")


def _convert_file_info(path: str, arrow_info: pa.fs.FileInfo) -> FileInfo:
    return FileInfo(
        path=path,
        is_directory=arrow_info.type == pa.fs.FileType.Directory,
        size=arrow_info.size or 0,
        modified_time_ms=(arrow_info.mtime_ns or 0) // _NANOSECONDS_PER_MILLISECOND,
    )
