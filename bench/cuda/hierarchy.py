"""Distances and hierarchies on a GPU, beside cuhc and cuML. Every time includes the final wait."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import gpuclust
from bench.gpu_rivals import Rival, race
from bench.measure import Row, median_seconds
from bench.trees import height_error
from bench.workloads import table
from gpuclust.ops import gpu
from gpuclust.ops.cuda import CudaOps
from gpuclust.ops.records import Method

_BLOBS = 20


def rows(quick: bool) -> Iterator[Row]:
    """Full sizes, and their targets, are for an H100. What a smaller card refuses is reported."""
    device = gpu.open_gpu()
    jobs: list[tuple[Callable[..., Row], tuple[Any, ...], str | None]] = [
        (_distances, (50_000,), "0.02 s"),
        (_min_reduction, (60_000,), "0.8 of copy"),
        (_linkage, (100_000, 32, "ward", "float32"), None),
        (_linkage, (1_000_000, 32, "ward", "float32"), "10 s"),
        (_linkage, (100_000, 16, "ward", "float64"), None),
        (_linkage, (100_000, 384, "ward", "float32"), None),
        (_linkage, (100_000, 32, "single", "float32"), None),
        (_linkage, (100_000, 16, "average", "float32"), "3 s"),
        (_linkage, (20_000, 16, "centroid", "float64"), None),
        (_linkage, (1_000_000, 16, "average", "float32"), "60 s"),
    ]
    with device.activate():
        for job, (n, *arguments), target in jobs:
            try:
                row = job(CudaOps(device), 300 if quick else n, *arguments)
            except MemoryError as error:
                row = {"work": f"{job.__name__[1:]} of {n:,} rows", "refused": str(error)}
            yield row | ({"target": target} if target and not quick else {})


def _linkage(ops: CudaOps, n: int, d: int, method: str, dtype: str) -> Row:
    """From rows on the host, which are all that cuhc takes."""
    X = table("blobs", n, d, dtype)
    fit = partial(gpuclust.linkage, method=method, device="cuda")
    sample = X[:10_000]  # the CPU could not check the largest; this also compiles the kernels
    error = height_error(fit(sample), fit(sample, device="cpu"))
    seconds, tree = median_seconds(lambda: fit(X), 3)
    row = {
        "work": f"{method}, blobs, {n:,} x {d} {dtype}",
        "seconds": seconds,
        "height error": error,
        # Rounding may order two nearly equal float32 merges the other way, which shifts later ones.
        "agrees": error <= (1e-9 if dtype == "float64" else 1e-2),
    }
    return race(row, _rivals(method, X, tree), 3)


def _rivals(method: str, X: np.ndarray, tree: np.ndarray) -> list[Rival]:
    def cuhc_tree(cuhc: Any, rows: np.ndarray) -> Any:
        return cuhc.linkage(rows, method=method)

    def cuml_labels(cuml: Any, rows: np.ndarray) -> Any:
        return cuml.cluster.AgglomerativeClustering(n_clusters=_BLOBS).fit(rows).labels_

    def disagreement(labels: np.ndarray) -> float:
        return float(1 - adjusted_rand_score(labels, gpuclust.cut_tree(tree, _BLOBS)))

    rivals = []
    in_its_reach = method in ("ward", "single") or (method == "average" and len(X) <= 100_000)
    if in_its_reach and X.dtype == np.float32:  # its only type
        rivals.append(Rival("cuhc", cuhc_tree, X, partial(height_error, tree)))
    if method == "single":  # cuML's only linkage, which gives labels but no heights
        rivals.append(Rival("cuml", cuml_labels, X, disagreement))
    return rivals


def _distances(ops: CudaOps, n: int) -> Row:
    X = table("blobs", n, 64, "float32")
    on_device = ops.upload(X)

    def last_row() -> np.ndarray:
        return ops.download(gpuclust.pairwise_distances(on_device)[-1, :])[0]

    last_row()
    seconds, found = median_seconds(last_row, 5)
    return {
        "work": f"distances, {n:,} x {n:,} x 64 float32",
        "seconds": seconds,
        "T operations/s": 2 * 64 * n * n / seconds / 1e12,
        "agrees": bool(np.allclose(found, cdist(X[-1:], X)[0], rtol=1e-5)),
    }


def _min_reduction(ops: CudaOps, n: int) -> Row:
    """Each cell is read once for its row and once for its column; a copy reads and writes it."""
    xp = ops.xp
    live = np.arange(n, dtype=np.int32)
    agglomeration = ops.agglomeration()
    matrix = agglomeration.new_matrix(Method.AVERAGE, ops.upload(np.ones(n, np.float32)))
    noise = np.random.default_rng(0).random(1_000_003, np.float32)
    period = ops.upload(noise)
    for start in range(0, matrix.cells.shape[0], len(noise)):
        stop = min(start + len(noise), matrix.cells.shape[0])
        matrix.cells[start:stop] = period[: stop - start]

    def copy() -> None:
        ops.download(xp.asarray(matrix.cells, copy=True)[-1:])

    copy()
    agglomeration.row_min(matrix, live, live)
    copying, _ = median_seconds(copy, 5)
    seconds, found = median_seconds(lambda: agglomeration.row_min(matrix, live, live), 5)
    return {
        "work": f"min-reduction, {n:,} rows, float32",
        "seconds": seconds,
        "share of copy bandwidth": copying / seconds,
        "agrees": bool(found.values[0] == noise[: n - 1].min()),
    }
