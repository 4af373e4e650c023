"""The time and the memory of a call."""

import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import psutil

Row = dict[str, Any]

_LONG = 4  # seconds, after which a call is not repeated


def median_seconds(call: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    """The median time of a call, and its last result."""
    times = list[float]()
    result = None
    while len(times) < repeats and max(times, default=0) < _LONG:
        result = None  # frees it for the next one
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def measured(call: Callable[[], Any], repeats: int) -> tuple[Row, Any]:
    """`median_seconds`, and on Linux what the call adds to this process's resident memory."""
    if sys.platform != "linux":
        seconds, result = median_seconds(call, repeats)
        return {"seconds": seconds}, result
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = psutil.Process().memory_info().rss / 1e6
    seconds, result = median_seconds(call, repeats)
    return {"seconds": seconds, "MB": f"+{max(peak_mb() - before, 0):,.0f}"}, result


def beside(row: Row, peer: str, seconds: float) -> Row:
    return row | {"peer": peer, "peer seconds": seconds, "ratio": seconds / row["seconds"]}


def peak_mb() -> float:
    """Of this process. On Linux, `ru_maxrss` would start at the parent's."""
    if sys.platform == "linux":
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1.024e-3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
