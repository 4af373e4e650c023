"""The host's memory and cores."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from gpuclust.kernels.cpu.threads import thread_count

__all__ = ["free_host_memory", "thread_count"]

_CGROUP = Path("/sys/fs/cgroup")


def free_host_memory() -> float:
    """Available bytes; on Linux, within the limits of the container and of `ulimit`."""
    rooms = [psutil.virtual_memory().available]
    if psutil.LINUX:
        import resource

        used = cache(lambda: psutil.Process().memory_info())  # which is slow, and seldom needed
        with suppress(OSError, ValueError):  # no control group, or "max"
            # The pages of a memory map can be dropped, so they do not count.
            rooms.append(int((_CGROUP / "memory.max").read_text()) - used().rss + used().shared)
        for kind, taken in ((resource.RLIMIT_DATA, "data"), (resource.RLIMIT_AS, "vms")):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                rooms.append(limit - getattr(used(), taken))
    return float(max(0, min(rooms)))
