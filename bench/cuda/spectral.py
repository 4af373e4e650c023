"""Neighbours and spectral clustering of data that is already on the GPU, with the final wait."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from bench.labelled import labelled_blobs
from bench.measure import median_seconds
from gpuclust.data.arrays import as_source
from gpuclust.distances.metric import as_metric, prepare
from gpuclust.ops import gpu
from gpuclust.ops.cuda import CudaOps
from gpuclust.spectral.estimator import SpectralClustering

_K = 8
_D = 16
_NEIGHBOURS = 10


def rows(quick: bool) -> Iterator[dict[str, Any]]:
    device = gpu.open_gpu()
    with device.activate():
        yield _neighbours(CudaOps(device), 300 if quick else 1_000_000)
        yield _clustering(CudaOps(device), 300 if quick else 100_000)


def _neighbours(ops: CudaOps, n: int) -> dict[str, Any]:
    X = labelled_blobs("touching", n, _D, _K)[0].astype(np.float32)
    (points,) = prepare(as_metric("euclidean", _D), ops, as_source(ops.upload(X), "X"))
    search = ops.search()
    search.among_points(points.rows(0, 200), _NEIGHBOURS, lambda steps: None)  # compiles
    seconds, found = median_seconds(
        lambda: search.among_points(points, _NEIGHBOURS, lambda steps: None), 3
    )
    expected = np.sort(cdist(X[-20:], X), axis=1)[:, 1 : _NEIGHBOURS + 1]
    return {
        "work": f"{_NEIGHBOURS} neighbours, {n:,} x {_D} float32",
        "seconds": seconds,
        "G pairs/s": n * n / seconds / 1e9,
        "agrees": bool(np.allclose(found.values[-20:], expected, rtol=1e-5)),
    }


def _clustering(ops: CudaOps, n: int) -> dict[str, Any]:
    X, truth = labelled_blobs("touching", n, _D, _K)
    on_device = ops.upload(X.astype(np.float32))
    model = SpectralClustering(_K, random_state=0)
    model.fit(on_device[: min(n, 3000), :])
    seconds, (labels,) = median_seconds(lambda: ops.download(model.fit_predict(on_device)), 1)
    ari = adjusted_rand_score(truth, labels)
    return {
        "work": f"spectral, touching blobs, {n:,} x {_D} float32, k = {_K}",
        "seconds": seconds,
        "ARI": ari,
        "agrees": ari > 0.9,
    }
