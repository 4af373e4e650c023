"""Lloyd's iterations on a GPU. The time of one is found from a short and a long fit."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bench.measure import median_seconds
from bench.workloads import table
from gpuclust.ops.choice import back_end
from gpuclust.ops.contract import Ops
from gpuclust.ops.cpu import CpuOps
from gpuclust.ops.partition import new_assignment
from gpuclust.ops.partition.contract import Prototypes, Table
from gpuclust.partition.lloyd import Partition, lloyd

Row = dict[str, Any]


def rows(quick: bool) -> Iterator[Row]:
    """The targets are for an H100."""
    with back_end(np.empty(0), "cuda") as ops:
        yield _iteration(ops, 400 if quick else 1_000_000, 128, 0, 8 if quick else 1024, "0.01 s")
        yield _iteration(ops, 400 if quick else 10_000_000, 8, 8, 16, "0.002 s")


def _iteration(ops: Ops, n: int, d: int, categories: int, k: int, target: str) -> Row:
    numbers = table("uniform", n, d, "float32")
    codes = np.random.default_rng(0).integers(5, size=(n, categories), dtype=np.int32)
    start = Prototypes(numbers[:k].copy(), codes[:k].copy(), np.full(k, 0.1))

    def on(ops: Ops, rows: int) -> Callable[[int], Partition]:
        data = ops.upload(numbers[:rows]), ops.upload(codes[:rows])
        loaded = Table(*data, None, np.ones(d), np.full(categories, 5, np.int32), 1.0)
        return lambda iterations: lloyd(
            new_assignment(loaded, ops), start, iterations, 0, lambda steps: None
        )

    found, expected = (on(where, 20_000)(3).cost for where in (ops, CpuOps()))
    fit = on(ops, n)
    short, first = median_seconds(lambda: fit(1), 3)
    long, last = median_seconds(lambda: fit(11), 3)
    name = f"k-prototypes, {n:,} x ({d} + {categories})" if categories else f"k-means, {n:,} x {d}"
    return {
        "work": f"{name} float32, k = {k}, one iteration",
        "seconds": (long - short) / (last.iterations - first.iterations),
        "agrees": abs(found / expected - 1) < 1e-3,
        "target": target,
    }
