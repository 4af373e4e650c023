"""The host's memory."""

from pathlib import Path

import psutil

_CGROUP = Path("/sys/fs/cgroup")


def free_host_memory() -> float:
    """Available bytes, within the limit of the container if there is one."""
    free = psutil.virtual_memory().available
    try:
        limit = int((_CGROUP / "memory.max").read_text())
    except (OSError, ValueError):  # no control group, or "max"
        return float(free)
    return float(min(free, limit - psutil.Process().memory_info().rss))
