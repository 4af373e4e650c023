"""Time one library on one job, in a process of its own, whose peak memory is then the job's."""

import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from bench.workloads import linkage_of, table


class Job(NamedTuple):
    method: str
    kind: str
    n: int
    d: int
    max_memory: float | None = None  # ours alone


class Measurement(NamedTuple):
    seconds: float
    peak_mb: float
    tree: np.ndarray


def median_seconds(call: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    """The median time of a call, and its last result."""
    times, result = [], None
    for _ in range(repeats):
        result = None  # frees it for the next one
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def measure(contender: str, job: Job, repeats: int) -> Measurement:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure_here, contender, job, repeats).result()


def _measure_here(contender: str, job: Job, repeats: int) -> Measurement:
    link, X = linkage_of(contender, job.method, job.max_memory), table(job.kind, job.n, job.d)
    # Loads or compiles the kernels, and with a limit also those that need no matrix.
    linkage_of(contender, job.method, job.max_memory and 1e5)(X[:1000])
    seconds, tree = median_seconds(lambda: link(X), repeats)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Measurement(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6, tree)
