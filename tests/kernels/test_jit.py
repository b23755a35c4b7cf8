"""The location and the entries of the kernel cache."""

import os
import tempfile

import numba
import pytest

from armspark.kernels import jit
from armspark.kernels.lists import hash_texts


@pytest.fixture
def cache_root(tmp_path, monkeypatch):
    """The value of ARMSPARK_CACHE. The temporary directory is ``tmp_path``."""
    directory = tmp_path / "cache"
    monkeypatch.setenv("ARMSPARK_CACHE", str(directory))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    jit.get_cache_directory.cache_clear()
    yield directory
    jit.get_cache_directory.cache_clear()


def test_get_cache_directory_variable_set_creates_private_directory(cache_root):
    directory = jit.get_cache_directory()

    assert directory.parent == cache_root
    assert cache_root.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("mode", [0o770, 0o707], ids=["group", "others"])
def test_get_cache_directory_writable_by_other_users_uses_temporary_directory(cache_root, tmp_path, mode):
    cache_root.mkdir()
    cache_root.chmod(mode)

    directory = jit.get_cache_directory()

    assert directory.parent == tmp_path / f"armspark-{os.getuid()}"


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="NUMBA_DISABLE_JIT is set, so nothing is cached")
@pytest.mark.usefixtures("cache_root")
def test_lazy_kernel_empty_cache_writes_entry_named_by_module():
    jit.LazyKernel(hash_texts.__wrapped__).load_or_compile()

    directory = jit.get_cache_directory()
    assert {path.name for path in directory.iterdir()} == {"lists.hash_texts", "lists.hash_texts.lock"}
    assert list(directory.glob("lists.hash_texts/**/*.nbc"))
