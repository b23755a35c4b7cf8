"""Access files on any store that a classic Spark session supports, through Hadoop's FileSystem API.

Hadoop's configuration determines which store a path is on. Local paths then bypass Hadoop, because without
its native libraries it starts a process for each file that it creates or inspects.
"""

import io
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from armspark.engine.spark.internals import create_hadoop_conf, format_file_statuses, get_java_class
from armspark.io.file_system import FileInfo, FileSystem

# Parses the result of FileStatus.toString().
_FILE_STATUS_PATTERN = re.compile(
    r"path=(?!null)(?P<path>.*?); isDirectory=(?P<is_directory>true|false)(?:; length=(?P<size>\d+))?"
    r".*?; modification_time=(?P<modified_time_ms>-?\d+)",
    re.DOTALL,
)
_READ_BUFFER_BYTES = 1 << 16
_MAX_READ_BYTES = 8 << 20  # per call to the JVM


@contextmanager
def _translate_java_errors() -> Iterator[None]:
    """Raise the JVM's exceptions as ``OSError``, as the methods of ``FileSystem`` must."""
    try:
        yield
    except Py4JJavaError as error:
        java_exception = error.java_exception
        if java_exception.getClass().getSimpleName() == "FileNotFoundException":
            raise FileNotFoundError(java_exception.getMessage()) from error
        raise OSError(java_exception.getMessage()) from error
    except PySparkException as error:  # PySpark converts Java's IllegalArgumentException to this
        raise OSError(str(error).partition("\n")[0]) from error


class HadoopFileSystem(FileSystem):
    """A file system that uses the Hadoop configuration and the credentials of the classic ``session``."""

    def __init__(self, session: SparkSession) -> None:
        self._session = session
        self._hadoop_conf = create_hadoop_conf(session)
        self.is_default_local = self._hadoop_conf.get("fs.defaultFS", "file:").startswith("file:")

    @_translate_java_errors()
    def qualify_path(self, path: str | os.PathLike[str]) -> str:
        path = os.fspath(path)
        if self.get_local_path(path):
            return super().qualify_path(path)
        java_file_system, java_path = self._resolve_java_path(path)
        return java_file_system.makeQualified(java_path).toString()

    def get_file_info(self, path: str) -> FileInfo | None:
        if self.get_local_path(path):
            return super().get_file_info(path)
        with suppress(FileNotFoundError), _translate_java_errors():
            java_file_system, java_path = self._resolve_java_path(path)
            return _convert_file_status(java_file_system.getFileStatus(java_path))
        return None

    def list_directory(self, directory: str, *, is_recursive: bool = False) -> list[FileInfo]:
        if self.get_local_path(directory):
            return super().list_directory(directory, is_recursive=is_recursive)
        children = self._list_children(directory)
        file_infos = list(children)
        if is_recursive:
            for child in children:
                if child.is_directory:
                    file_infos.extend(self.list_directory(child.path, is_recursive=True))
        return sorted(file_infos, key=lambda file_info: file_info.path)

    @_translate_java_errors()
    def open_file(self, path: str) -> BinaryIO:
        if self.get_local_path(path):
            return super().open_file(path)
        java_file_system, java_path = self._resolve_java_path(path)
        size = java_file_system.getFileStatus(java_path).getLen()
        read_exactly = get_java_class(self._session, "org.apache.commons.io.IOUtils").toByteArray
        stream = _HadoopInputStream(java_file_system.open(java_path), size, read_exactly)
        return io.BufferedReader(stream, _READ_BUFFER_BYTES)

    @_translate_java_errors()
    def write_bytes(self, path: str, data: bytes) -> None:
        if self.get_local_path(path):
            super().write_bytes(path, data)
            return
        java_file_system, java_path = self._resolve_java_path(path)
        if java_file_system.exists(java_path):
            # Hadoop cannot rename onto an existing file. Overwriting it means that it is never missing.
            _write_java_file(java_file_system, java_path, data)
            return
        directory = path.rpartition("/")[0]
        _, temporary_path = self._resolve_java_path(f"{directory}/.{uuid.uuid4().hex}")
        _write_java_file(java_file_system, temporary_path, data)
        if not java_file_system.rename(temporary_path, java_path):
            raise OSError(f"{temporary_path} could not be renamed to {path}")

    @_translate_java_errors()
    def delete_path(self, path: str) -> None:
        if self.get_local_path(path):
            super().delete_path(path)
            return
        java_file_system, java_path = self._resolve_java_path(path)
        java_file_system.delete(java_path, True)  # recursive

    def _list_children(self, directory: str) -> list[FileInfo]:
        children = []
        with suppress(FileNotFoundError), _translate_java_errors():
            java_file_system, java_path = self._resolve_java_path(directory)
            statuses = java_file_system.listStatus(java_path)
            for index, status_text in enumerate(format_file_statuses(self._session, statuses)):
                file_info = _parse_file_status(status_text)
                if file_info is None:  # a wrapper class, such as viewfs's, leaves the text's fields empty
                    file_info = _convert_file_status(statuses[index])
                children.append(file_info)
        return children

    def _resolve_java_path(self, path: str) -> tuple[Any, Any]:
        """Return Hadoop's ``FileSystem`` and ``Path`` objects for ``path``."""
        java_path = get_java_class(self._session, "org.apache.hadoop.fs.Path")(path)
        return java_path.getFileSystem(self._hadoop_conf), java_path


def _write_java_file(java_file_system: Any, java_path: Any, data: bytes) -> None:
    stream = java_file_system.create(java_path, True)  # overwrite
    try:
        stream.write(data)
    finally:
        stream.close()


def _parse_file_status(status_text: str) -> FileInfo | None:
    """Parse the text of a ``FileStatus``, which needs no call to the JVM. Return None if it has no path."""
    match = _FILE_STATUS_PATTERN.search(status_text)
    if match is None:
        return None
    return FileInfo(
        path=match["path"],
        is_directory=match["is_directory"] == "true",
        size=int(match["size"] or 0),
        modified_time_ms=int(match["modified_time_ms"]),
    )


def _convert_file_status(status: Any) -> FileInfo:
    """Convert a ``FileStatus`` through its getters, each of which is a call to the JVM."""
    is_directory = status.isDirectory()
    return FileInfo(
        path=status.getPath().toString(),
        is_directory=is_directory,
        size=0 if is_directory else status.getLen(),
        modified_time_ms=status.getModificationTime(),
    )


class _HadoopInputStream(io.RawIOBase):
    """A seekable Python stream over Hadoop's ``FSDataInputStream``.

    Args:
        java_stream: The open stream. It is closed with this one.
        size: The file's size in bytes.
        read_exactly: A Java function that takes the stream and a byte count, and returns that many bytes.
    """

    def __init__(self, java_stream: Any, size: int, read_exactly: Any) -> None:
        self._java_stream = java_stream
        self._size = size
        self._read_exactly = read_exactly
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        self._position = origins[whence] + offset
        return self._position

    @_translate_java_errors()
    def readinto(self, buffer: Any) -> int:
        byte_count = min(len(buffer), self._size - self._position, _MAX_READ_BYTES)
        if byte_count <= 0:
            return 0
        self._java_stream.seek(self._position)
        buffer[:byte_count] = self._read_exactly(self._java_stream, byte_count)
        self._position += byte_count
        return byte_count

    def close(self) -> None:
        if not self.closed:
            self._java_stream.close()
        super().close()
