"""How long Ctrl-C can have to wait: the longest time in a fit in which Python handles no signal."""

import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numba.core.compiler_lock import global_compiler_lock

import gpuclust as gc
from bench.cpu.categories import mixed_table
from bench.measure import Row
from bench.workloads import table

_TICK = 0.01  # seconds
_MOST_SECONDS = 6  # after which the fit is interrupted
_WARM_UP_ROWS = 10_000


def _fits() -> Iterator[tuple[str, Callable[[Any], Any], int, int]]:
    """With the rows and columns of each; 0 columns stand for a mixed table."""
    for method, n, d in (
        ("single", 1_000_000, 2),
        ("ward", 1_000_000, 2),
        ("ward", 20_000, 384),
        ("centroid", 20_000, 384),
        ("average", 50_000, 16),
    ):
        yield f"{method} linkage", partial(gc.linkage, method=method, device="cpu"), n, d
    for kind, arguments, n, d in (
        (gc.DivisiveClustering, [8], 15_000, 16),
        (gc.BisectingKMeans, [20], 1_000_000, 16),
        (gc.KMeans, [256], 1_000_000, 32),
        (gc.KPrototypes, [8], 1_000_000, 0),
        (gc.KMedoids, [20], 15_000, 16),
        (gc.GaussianMixture, [16], 1_000_000, 16),
        (gc.SpectralClustering, [8], 100_000, 2),
        (gc.DBSCAN, [0.05], 1_000_000, 2),
        (gc.HDBSCAN, [10], 1_000_000, 2),
        (gc.EmbeddingClustering, [], 50_000, 128),
        (gc.TableClustering, [8], 1_000_000, 0),
    ):
        yield kind.__name__, kind(*arguments, device="cpu").fit, n, d


def rows(quick: bool) -> Iterator[Row]:
    if sys.platform == "win32":
        return
    warnings.simplefilter("ignore")
    for name, fit, full, d in _fits():
        n = 300 if quick else full
        X = table("blobs", n, d) if d else mixed_table(n, 6, 8, 8)
        fit(X[:_WARM_UP_ROWS])  # loads or compiles the kernels
        seconds, place = longest_wait(partial(fit, X))
        yield {"work": f"Ctrl-C in {name}, {n:,} x {X.shape[1]}", "seconds": seconds, "in": place}


def longest_wait(call: Callable[[], Any]) -> tuple[float, str]:
    """With the function in which it ended."""
    start = time.perf_counter()
    ticks = [(start, "")]

    def tick(_: int, frame: Any) -> None:
        while frame.f_back and "gpuclust" not in frame.f_globals.get("__name__", ""):
            frame = frame.f_back
        ticks.append((time.perf_counter(), f"{frame.f_code.co_name}:{frame.f_lineno}"))
        # LLVM's calls back into Python swallow an exception, and the compilation then fails.
        if ticks[-1][0] > start + _MOST_SECONDS and not global_compiler_lock.is_locked():
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGALRM, tick)
    signal.setitimer(signal.ITIMER_REAL, _TICK, _TICK)
    try:
        call()
    except KeyboardInterrupt:
        if time.perf_counter() < start + _MOST_SECONDS:  # a real one
            raise
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    times, places = zip(*ticks, (time.perf_counter(), "stopping"), strict=True)
    waits = np.diff(times)
    return float(waits.max()), places[waits.argmax() + 1]
