"""The host's memory and cores."""

from pathlib import Path

import psutil

from gpuclust.kernels.cpu.threads import thread_count

__all__ = ["free_host_memory", "thread_count"]

_CGROUP = Path("/sys/fs/cgroup")


def free_host_memory() -> float:
    """Available bytes, within the limit of the container if there is one."""
    free = psutil.virtual_memory().available
    try:
        limit = int((_CGROUP / "memory.max").read_text())
    except (OSError, ValueError):  # no control group, or "max"
        return float(free)
    return float(min(free, max(0, limit - psutil.Process().memory_info().rss)))
