"""The cores and memory that this process may use, within any container's limits."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_MEMBERSHIPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [*_limits("cpu", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([cores or 1, *(math.ceil(quota / period) for quota, period in quotas)])


def total_memory() -> int:
    limits = [*_limits("memory", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return int(min([psutil.virtual_memory().total, *(limit for (limit,) in limits)]))


def free_memory() -> int:
    """A container's own count of use includes the file cache, which would give way."""
    unused = total_memory() - psutil.Process().memory_info().rss
    return int(min(psutil.virtual_memory().available, unused))


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for each of Linux's control groups that sets a limit on us."""
    for line in _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        own = Path(group.lstrip("/"))
        for place in (own, *own.parents):
            folder = _GROUPS / (controllers and controller) / place
            with suppress(OSError, ValueError):  # no such file, or "max"
                numbers = [int(n) for name in files for n in (folder / name).read_text().split()]
                if numbers[0] > 0:
                    yield numbers
