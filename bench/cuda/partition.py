"""Lloyd's iterations on rows that are already on the GPU, beside cuML's from the same start."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.gpu_rivals import Rival, race
from bench.measure import Row, median_seconds
from bench.workloads import table
from gpuclust import KMeans
from gpuclust.ops.choice import back_end
from gpuclust.ops.cpu import CpuOps
from gpuclust.ops.portable import Ops
from gpuclust.ops.portable.partition import DeviceTable, Prototypes
from gpuclust.partition.lloyd import Partition, lloyd

_ITERATIONS = 20
_CHECKED_ROWS = 20_000  # on which the CPU repeats the fit


def rows(quick: bool) -> Iterator[Row]:
    """The targets are for an H100. Bounds skip few rows of uniform data, and most of blobs."""
    n, k = (400, 8) if quick else (1_000_000, 1024)
    with back_end(np.empty(0), "cuda") as ops:
        yield _k_means(ops, "uniform", n, 128, k) | {"target": "5 ms an iteration"}
        yield _k_means(ops, "blobs", n, 128, k) | {"target": "5 ms an iteration"}
        yield _k_means(ops, "uniform", n if quick else 10_000_000, 8, 16)
        yield _k_prototypes(ops, n if quick else 10_000_000, 8, 16)


def _k_means(ops: Ops, kind: str, n: int, d: int, k: int) -> Row:
    """The whole fit is timed, with its checks and its first assignment."""
    X = table(kind, n, d, "float32")
    options: dict[str, Any] = {"init": X[:k], "n_init": 1, "max_iter": _ITERATIONS}

    def fit(rows: Any, device: str = "cuda") -> Any:
        return KMeans(k, **options, tol=0, device=device).fit(rows)

    def cuml_cost(cuml: Any, rows: Any) -> float:
        model = cuml.cluster.KMeans(n_clusters=k, **options, tol=1e-20)  # it refuses 0
        return float(model.fit(rows).inertia_)

    error = fit(X[:_CHECKED_ROWS]).inertia_ / fit(X[:_CHECKED_ROWS], "cpu").inertia_ - 1
    on_device = ops.upload(X)
    seconds, model = median_seconds(lambda: fit(on_device), 3)
    row = {
        "work": f"k-means, {kind}, {n:,} x {d} float32, k = {k}, {model.n_iter_} iterations",
        "seconds": seconds,
        "ms an iteration": 1000 * seconds / model.n_iter_,
        "agrees": abs(error) < 1e-3,
    }
    cuml = Rival("cuml", cuml_cost, on_device, lambda cost: cost / model.inertia_ - 1)
    return race(row, [cuml], 3)


def _k_prototypes(ops: Ops, n: int, d: int, k: int) -> Row:
    """Lloyd's loop alone, since the estimator encodes its categories on the host."""
    numbers = table("uniform", n, d, "float32")
    codes = np.random.default_rng(0).integers(5, size=(n, d), dtype=np.int32)
    start = Prototypes(numbers[:k].copy(), codes[:k].copy(), np.full(k, 0.1))

    def loaded(ops: Ops, rows: int) -> DeviceTable:
        data = ops.upload(numbers[:rows]), ops.upload(codes[:rows])
        return DeviceTable(*data, None, np.ones(d), np.full(d, 5, np.int32), 1.0)

    def fit(rows: DeviceTable, ops: Ops) -> Partition:
        return lloyd(ops.assignment(rows), start, _ITERATIONS, 0, lambda steps: None)

    found, expected = (fit(loaded(each, _CHECKED_ROWS), each).cost for each in (ops, CpuOps()))
    whole = loaded(ops, n)
    seconds, last = median_seconds(lambda: fit(whole, ops), 3)
    return {
        "work": f"k-prototypes, {n:,} x ({d} + {d}) float32, k = {k}, {last.iterations} iterations",
        "seconds": seconds,
        "ms an iteration": 1000 * seconds / last.iterations,
        "agrees": abs(found / expected - 1) < 1e-3,
    }
