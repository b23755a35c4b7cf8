"""Shorten a command's imports, which take longer than a small job."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class _PandasBlocker:
    """An import finder under which pandas appears not to be installed."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


@contextmanager
def block_pandas_import() -> Iterator[None]:
    """Prevent the import of pandas. Arrow would import it only to test whether a list is a Series."""
    blocker = _PandasBlocker()
    sys.meta_path.insert(0, blocker)
    try:
        yield
    finally:
        sys.meta_path.remove(blocker)


@contextmanager
def suspend_garbage_collection() -> Iterator[None]:
    """Exempt the objects that the block creates from garbage collection. Modules live until exit anyway."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
