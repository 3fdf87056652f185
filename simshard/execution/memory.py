"""Finds how many workers the memory of the machine, or of the job, has room for."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

# A worker's libraries, and the steps that it holds before it spools them.
WORKER_BYTES = 300_000_000
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def workers_that_fit(step_bytes: int) -> int:
    """Return how many workers can each hold a step of this size, beside this process."""
    memory: int = min(psutil.virtual_memory().available, *_limits(), 1 << 62)
    return max((memory - WORKER_BYTES) // (WORKER_BYTES + step_bytes), 1)


def _limits() -> Iterator[int]:
    """Yield the limits that SLURM states, and those of a container's or a job's control groups."""
    per_node, per_cpu, cpus = (
        int(value) if (value := os.environ.get(f"SLURM_{name}", "")).isdecimal() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    if megabytes := per_node or per_cpu * cpus:
        yield megabytes << 20
    for file in _limit_files():
        with suppress(OSError, ValueError):  # no such group here, or a limit of "max"
            yield int(file.read_text())


def _limit_files() -> Iterator[Path]:
    """Yield the file of the memory limit for each group that this process is in, at any level."""
    try:
        lines = _OWN_GROUPS.read_text().splitlines()
    except FileNotFoundError:  # only Linux has control groups
        return
    for line in lines:
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            if not controllers:
                yield _GROUPS / folder / "memory.max"
            elif "memory" in controllers.split(","):
                yield _GROUPS / "memory" / folder / "memory.limit_in_bytes"
