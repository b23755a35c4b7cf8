"""The memory limit of a process in a container."""

import pytest

from armspark.engine import memory


@pytest.mark.parametrize(
    ("process_cgroup", "limit_file"),
    [
        pytest.param("0::/pod/job", "pod/memory.max", id="v2"),
        pytest.param("4:memory:/gone", "memory/memory.limit_in_bytes", id="v1"),
    ],
)
def test_get_memory_limit_returns_ancestor_cgroup_limit(tmp_path, monkeypatch, process_cgroup, limit_file):
    texts_by_file = {"cgroup": process_cgroup, limit_file: "123456\n", "pod/job/memory.max": "max\n"}
    for relative_path, text in texts_by_file.items():
        path = tmp_path / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "_PROCESS_CGROUP_FILE", tmp_path / "cgroup")

    assert memory.get_memory_limit() == 123456
