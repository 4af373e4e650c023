"""The host's memory and cores, and the threads of BLAS."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from gpuclust.kernels.cpu.threads import thread_count

__all__ = ["free_host_memory", "one_blas_thread", "thread_count"]

_CGROUP = Path("/sys/fs/cgroup")
_MEMBERSHIPS = Path("/proc/self/cgroup")
_NO_LIMIT = 2**62  # version 1 says so with a number near 2^63

_lock = threading.Lock()
_limit = ExitStack()
_holders = 0


def free_host_memory() -> float:
    """Available bytes; on Linux, within the limits of the container and of `ulimit`."""
    rooms = [psutil.virtual_memory().available]
    if psutil.LINUX:
        import resource

        used = cache(lambda: psutil.Process().memory_info())  # which is slow, and seldom needed
        for path in _limit_files(_CGROUP, _MEMBERSHIPS):
            with suppress(OSError, ValueError):  # "max" is no limit
                if (limit := int(path.read_text())) < _NO_LIMIT:
                    # The pages of a memory map can be dropped, so they do not count.
                    rooms.append(limit - used().rss + used().shared)
        for kind, taken in ((resource.RLIMIT_DATA, "data"), (resource.RLIMIT_AS, "vms")):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                rooms.append(limit - getattr(used(), taken))
    return float(max(0, min(rooms)))


@cache
def _limit_files(mount: Path, memberships: Path) -> list[Path]:
    """Those of this process's control group and of each above it, in versions 1 and 2.

    A container may have its own group mounted as the root, and those above it hidden.
    """
    groups = {}
    with suppress(OSError):
        for line in memberships.read_text(errors="surrogateescape").splitlines():
            _, controllers, group = line.split(":", 2)
            groups[controllers] = group.lstrip("/")

    def lineage(controller: str) -> list[Path]:
        own = Path(groups.get(controller, ""))
        return [mount / controller / group for group in (own, *own.parents)]

    files = [folder / "memory.limit_in_bytes" for folder in lineage("memory")]
    files += [folder / name for folder in lineage("") for name in ("memory.max", "memory.high")]
    return [path for path in files if os.path.exists(path)]


@cache  # finding them takes longer than a small M step
def _pools() -> Any:
    import scipy.linalg  # noqa: F401  # SciPy has a BLAS of its own, which must be loaded to be found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The last bits of BLAS and LAPACK depend on how many threads they have.

    The limit holds for the whole process: the first thread in sets it, the last lifts it.
    """
    global _holders
    with _lock:
        if not _holders:
            _limit.callback(_pools().limit(limits=1).restore_original_limits)
            _let_other_threads_set_limits()
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()
                _let_other_threads_set_limits()


def _let_other_threads_set_limits() -> None:
    """Once a thread has set a limit, threadpoolctl 3.8 ignores all others until it leaves one."""
    with _pools().limit():
        pass
