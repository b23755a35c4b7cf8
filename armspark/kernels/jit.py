"""Compile each kernel once per machine, for the one signature that its annotations state.

Compilation is most of the time of a run with an empty cache, so kernels are plain loops: they allocate
nothing, call no NumPy function and assign no slices. Their Python callers allocate the memory. Kernels
release the GIL.

Each kernel has its own cache entry: a directory, and a lock file that also stores the directory's digest.

This is the only module that uses names which Numba does not document.
"""

import fcntl
import functools
import hashlib
import logging
import os
import shutil
import stat
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast, get_args, get_type_hints

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from armspark.version import compute_source_digest

logger = logging.getLogger(__name__)

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

_KERNEL_PACKAGE = "armspark.kernels"
_SOURCE_DIGEST_LENGTH = 12  # hexadecimal digits in the name of the cache directory
_NUMBA_SCALAR_TYPES = {int: numba.int64, float: numba.float64, bool: numba.boolean}
# Without reference counting (_nrt), passing an array to a helper is free and compiles to less code.
_COMPILE_OPTIONS = {"_nrt": False, "no_cfunc_wrapper": True, "error_model": "numpy"}
_LOAD_LOCK = threading.Lock()

# The constant operands of llvm.prefetch.
_PREFETCH_FOR_READ = 0
_PREFETCH_MAX_LOCALITY = 3
_PREFETCH_DATA_CACHE = 1


def compile_helper(function: FunctionT) -> FunctionT:
    """Decorate a ``function`` that only compiled code calls. It is compiled with its first caller."""
    return cast(FunctionT, numba.njit(no_cpython_wrapper=True, **_COMPILE_OPTIONS)(function))


def compile_inline(function: FunctionT) -> FunctionT:
    """Like ``compile_helper``, but inline ``function``, because a call would cost more than its body."""
    decorator = numba.njit(no_cpython_wrapper=True, forceinline=True, **_COMPILE_OPTIONS)
    return cast(FunctionT, decorator(function))


def compile_kernel(function: FunctionT) -> FunctionT:
    """Decorate a function that Python calls. It is compiled, or loaded from the cache, on its first call.

    Args:
        function: Each parameter is annotated as ``int``, ``float``, ``bool``, an array type of
            ``kernels.arrays``, or a ``NamedTuple`` of those. Callers pass exactly these types, by position.

    Returns:
        A ``LazyKernel``, or ``function`` itself if ``NUMBA_DISABLE_JIT`` is set.
    """
    if numba.config.DISABLE_JIT:
        return function
    return cast(FunctionT, LazyKernel(function))


class LazyKernel:
    """A function that is compiled, or loaded from the cache, when it is first called."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._dispatcher: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        dispatcher = self._dispatcher or self.load_or_compile()
        return dispatcher(*arguments)

    def __reduce__(self) -> str:
        # Pickle by name, as for a plain function, so that each process loads its own machine code.
        return self._function.__qualname__

    def load_or_compile(self) -> Callable[..., Any]:
        """Return the compiled function. One thread of one process compiles; the others wait, then load."""
        with _LOAD_LOCK:
            if self._dispatcher is None:
                entry_directory = get_cache_directory() / _get_cache_entry_name(self._function)
                with _lock_cache_entry(entry_directory):
                    self._dispatcher = _create_dispatcher(self._function, entry_directory)
            return self._dispatcher


def _get_cache_entry_name(function: Callable[..., Any]) -> str:
    """Return a name that is unique across subpackages, such as ``rules.generation.grow_rules``."""
    module_name = function.__module__.removeprefix(f"{_KERNEL_PACKAGE}.")
    return f"{module_name}.{function.__name__}"


@contextmanager
def _lock_cache_entry(entry_directory: Path) -> Iterator[None]:
    """Lock a cache entry against other processes, and delete it if its digest is not the recorded one.

    Loading corrupt machine code would crash the process. The new digest is recorded on exit.
    """
    lock_path = entry_directory.with_name(f"{entry_directory.name}.lock")
    with lock_path.open("a+b", buffering=0) as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        lock_file.seek(0)
        recorded_digest = lock_file.read()
        if recorded_digest != _compute_directory_digest(entry_directory):
            shutil.rmtree(entry_directory, ignore_errors=True)
        yield
        current_digest = _compute_directory_digest(entry_directory)
        if current_digest != recorded_digest:
            with suppress(OSError):  # on a full disk, the only cost is that the next job compiles again
                lock_file.truncate(0)
                lock_file.write(current_digest)


def _compute_directory_digest(directory: Path) -> bytes:
    """Return the SHA-256 of the contents of all files under ``directory``, which need not exist."""
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


def _create_dispatcher(function: Callable[..., Any], entry_directory: Path) -> Callable[..., Any]:
    """Load the machine code of ``function`` from ``entry_directory``, or compile it and save it there."""
    start_time = time.perf_counter()
    annotations = get_type_hints(function)
    annotations.pop("return", None)
    signature = tuple(_to_numba_type(annotation) for annotation in annotations.values())

    original_cache_directory = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(entry_directory)
    try:
        dispatcher = numba.njit(cache=True, nogil=True, **_COMPILE_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = original_cache_directory

    # dispatcher.compile also reads the cache, but first imports all of Numba's compiler, which takes
    # longer than a small job.
    cached_overload = dispatcher._cache._load_overload(signature, dispatcher.targetctx)
    if cached_overload:
        dispatcher.add_overload(cached_overload)
        elapsed_seconds = time.perf_counter() - start_time
        logger.debug("Loaded kernel %s from the cache in %.3f s", entry_directory.name, elapsed_seconds)
    else:
        with suppress(OSError):  # raised while saving to the cache, when the code is already usable
            dispatcher.compile(signature)
        elapsed_seconds = time.perf_counter() - start_time
        logger.debug("Compiled kernel %s in %.3f s", entry_directory.name, elapsed_seconds)
    dispatcher.disable_compile()
    return cast(Callable[..., Any], dispatcher)


def _to_numba_type(annotation: Any) -> Any:
    """Return the Numba type of a scalar, a ``NamedTuple`` or a one-dimensional contiguous array."""
    if annotation in _NUMBA_SCALAR_TYPES:
        return _NUMBA_SCALAR_TYPES[annotation]
    if hasattr(annotation, "_fields"):
        field_types = [_to_numba_type(field) for field in get_type_hints(annotation).values()]
        return numba.types.BaseTuple.from_types(field_types, annotation)
    # The depth at which NDArray nests its element type depends on NumPy's version.
    element_type = annotation
    while get_args(element_type):
        element_type = get_args(element_type)[-1]
    return numba.from_dtype(np.dtype(element_type))[::1]


@functools.cache
def get_cache_directory() -> Path:
    """Return a private, writable directory for this version of the kernels' source code."""
    # Numba detects a change only in a kernel's own file, not in the files of the helpers that it calls.
    source_digest = compute_source_digest(_KERNEL_PACKAGE)
    cache_directory = _find_cache_root() / f"kernels-{source_digest[:_SOURCE_DIGEST_LENGTH]}"
    cache_directory.mkdir(exist_ok=True)
    logger.debug("Kernel cache directory: %s", cache_directory)
    return cache_directory


def _find_cache_root() -> Path:
    """Return the first candidate directory that only this user can write to, since code is loaded from it."""
    # Unlike Path.expanduser, this does not raise for a user without a home directory.
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    candidates = [
        Path(os.environ.get("ARMSPARK_CACHE") or Path(user_cache, "armspark")),
        Path(tempfile.gettempdir(), f"armspark-{os.getuid()}"),
    ]
    for directory in candidates:
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = directory.stat()
        except OSError as error:
            logger.debug("Cannot use %s for the kernel cache: %s", directory, error)
            continue
        is_private = status.st_uid == os.getuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        if is_private and os.access(directory, os.W_OK):
            return directory
        logger.debug("Cannot use %s for the kernel cache: it is not private and writable", directory)
    return Path(tempfile.mkdtemp(prefix="armspark-"))


@intrinsic
def _emit_popcount(typing_context: Any, word_type: Any) -> Any:
    """Return the signature and the code generator of ``popcount``."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return numba.int64(numba.uint64), generate_code


@intrinsic
def _emit_prefetch(typing_context: Any, array_type: Any, index_type: Any) -> Any:
    """Return the signature and the code generator of ``prefetch``."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, index = arguments
        data_pointer = context.make_array(array_type)(context, builder, array).data
        address = builder.bitcast(builder.gep(data_pointer, [index]), cgutils.voidptr_t)
        options = [
            cgutils.int32_t(option)
            for option in (_PREFETCH_FOR_READ, _PREFETCH_MAX_LOCALITY, _PREFETCH_DATA_CACHE)
        ]
        operands = [address, *options]
        function_type = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        instruction = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], function_type)
        builder.call(instruction, operands)
        return context.get_dummy_value()

    return numba.void(array_type, numba.int64), generate_code


def _simulate_popcount(word: int) -> int:
    return int(word).bit_count()


def _simulate_prefetch(array: Any, index: int) -> Any:
    """Read the element, so that an ``index`` out of bounds raises ``IndexError`` in tests."""
    return array[index]


# Two processor instructions that Numba does not provide:
# popcount(word) returns the number of 1 bits in a uint64.
# prefetch(array, index) starts to load array[index] into the processor's cache.
popcount: Any = _simulate_popcount if numba.config.DISABLE_JIT else _emit_popcount
prefetch: Any = _simulate_prefetch if numba.config.DISABLE_JIT else _emit_prefetch
