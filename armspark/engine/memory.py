"""Determine how much memory this process can use."""

import os
import resource
from collections.abc import Iterator
from pathlib import Path

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_PROCESS_CGROUP_FILE = Path("/proc/self/cgroup")
_CGROUP_V1_LIMIT_FILE_NAME = "memory.limit_in_bytes"
_CGROUP_V2_LIMIT_FILE_NAME = "memory.max"


def get_memory_limit() -> int:
    """Return the minimum, in bytes, of the physical memory, the process's rlimits and its cgroup limits."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for resource_id in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
        soft_limit, _ = resource.getrlimit(resource_id)
        limits.append(soft_limit)
    limits.extend(_iter_cgroup_limits())
    return min(limit for limit in limits if limit > 0)  # an unlimited rlimit is negative


def _iter_cgroup_limits() -> Iterator[int]:
    """Yield the memory limits of the process's cgroups and of their ancestors. Containers set these."""
    if not _PROCESS_CGROUP_FILE.exists():
        return
    for line in _PROCESS_CGROUP_FILE.read_text().splitlines():
        _, controllers, cgroup_name = line.split(":", 2)
        file_name = _CGROUP_V1_LIMIT_FILE_NAME if controllers else _CGROUP_V2_LIMIT_FILE_NAME
        cgroup_path = Path(cgroup_name.lstrip("/"))
        for directory in (cgroup_path, *cgroup_path.parents):
            limit_path = _CGROUP_ROOT / controllers / directory / file_name
            if not os.access(limit_path, os.R_OK):
                continue
            limit_text = limit_path.read_text().strip()
            if limit_text.isdigit():  # "max" means no limit
                yield int(limit_text)
