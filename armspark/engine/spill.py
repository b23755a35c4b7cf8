"""Store the values between the embedded engine's stages: in memory up to a budget, and then on disk."""

import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import IO, Any, TypeVar

from armspark.engine.base import PICKLE_PROTOCOL, create_memory_loader, measure_serialized_size
from armspark.io.errors import create_disk_full_error

T = TypeVar("T")


class MemoryBudget:
    """Keeps values in memory, up to a total of ``max_bytes``. It is thread-safe."""

    def __init__(self, max_bytes: int) -> None:
        self._available_bytes = max_bytes
        # Reentrant, because the garbage collector can call _release in a thread that holds the lock.
        self._lock = threading.RLock()

    def try_store(self, value: T) -> Callable[[], T] | None:
        """Return a loader for ``value``, or None if it does not fit in the remaining budget.

        The value's bytes return to the budget when the loader is garbage-collected.
        """
        byte_count = measure_serialized_size(value)
        with self._lock:
            if byte_count > self._available_bytes:
                return None
            self._available_bytes -= byte_count
        load = create_memory_loader(value)
        weakref.finalize(load, self._release, byte_count)
        return load

    def _release(self, byte_count: int) -> None:
        with self._lock:
            self._available_bytes += byte_count


class SpillFile:
    """Keeps pickled values in a temporary file, which is created on first use. It is thread-safe.

    The file has no directory entry, so it is not left behind even if the process is killed.
    """

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def __del__(self) -> None:
        if self._file is not None:
            with suppress(OSError):  # closing fails on a full disk, which store() has already reported
                self._file.close()

    def store(self, value: T) -> Callable[[], T]:
        """Append ``value`` to the file, and return a loader that reads it back.

        Raises:
            ArmsparkError: If the temporary directory cannot be written to.
        """
        try:
            with self._lock:
                if self._file is None:
                    self._file = tempfile.TemporaryFile(prefix="armspark-")  # noqa: SIM115
                offset = self._file.seek(0, os.SEEK_END)
                pickle.dump(value, self._file, PICKLE_PROTOCOL)
                self._file.flush()
        except OSError as error:
            raise create_disk_full_error(
                tempfile.tempdir or "the temporary directory",  # None if no candidate was writable
                str(error.strerror),
                "Free disk space there, or set TMPDIR to another directory.",
            ) from error
        return partial(self._load, offset)

    def _load(self, offset: int) -> Any:
        assert self._file is not None
        with self._lock:
            self._file.seek(offset)
            return pickle.load(self._file)
