"""Spread a kernel over the cores.

Plain threads that live for one call, rather than Numba's pools, which abort on concurrent calls
or after a fork. Ranges do not depend on the number of threads, so neither do results.
"""

import os
from _thread import start_new_thread
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

# Below this many elementary operations, starting threads costs more than it saves.
_WORK_PER_THREAD = 1_000_000


def thread_count() -> int:
    """The cores that this process may run on, capped by `OMP_NUM_THREADS`."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(asked)) if asked.isdecimal() and int(asked) else cores


def for_ranges(task: Callable[[int, int], None], count: int, step: int, work: float) -> None:
    """Call `task(start, stop)` on each range of `step` items out of `count`."""
    if count <= step or work < 2 * _WORK_PER_THREAD:
        for start in range(0, count, step):
            task(start, min(start + step, count))
        return
    starts = deque(range(0, count, step))

    def drain() -> None:
        try:
            while True:
                try:
                    start = starts.popleft()
                except IndexError:
                    return
                task(start, min(start + step, count))
        finally:
            starts.clear()  # after an error or Ctrl-C, the other threads stop too

    extra = min(thread_count(), len(starts), int(work // _WORK_PER_THREAD)) - 1
    endings: SimpleQueue[BaseException | None] = SimpleQueue()

    def help_out() -> None:
        try:
            drain()
        except BaseException as error:
            endings.put(error)
        else:
            endings.put(None)

    started = 0
    try:
        with suppress(RuntimeError):  # the system has no more threads, so fewer do the work
            while started < extra:
                start_new_thread(help_out, ())  # `Thread.start` would wait until it runs
                started += 1
        drain()
    finally:
        starts.clear()
        errors = [endings.get() for _ in range(started)]
    for error in filter(None, errors):
        raise error
