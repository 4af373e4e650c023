"""K-medoids beside SciPy's `cdist` and the `kmedoids` package, from the same start."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from bench.ceiling import share
from bench.measure import beside, measured, median_seconds
from bench.workloads import table
from gpuclust import KMedoids
from gpuclust.ops.host import thread_count

_K = 20
_D = 16
_COST_MARGIN = 1.005


def rows(quick: bool) -> Iterator[dict[str, Any]]:
    n, repeats = (1000, 1) if quick else (10_000, 3)
    yield _beside_peer("blobs", n, repeats)
    yield _beside_peer("uniform", n, repeats)

    X = table("blobs", 100 * n, _D)
    clara = KMedoids(_K, method="clara", random_state=0, device="cpu")
    row, _ = measured(lambda: clara.fit(X), repeats)
    yield {"work": f"CLARA, blobs, {len(X):,} x {_D}, k = {_K}", **row}


def _beside_peer(kind: str, n: int, repeats: int) -> dict[str, Any]:
    X = table(kind, n, _D)
    start = np.random.default_rng(0).choice(n, _K, replace=False)
    KMedoids(_K, device="cpu").fit(X[:500])  # loads or compiles the kernels
    row, model = measured(lambda: KMedoids(_K, init=start, device="cpu").fit(X), repeats)
    row = share(row, n * n / 2 * _D) | {"work": f"k-medoids, {kind}, {n:,} x {_D}, k = {_K}"}
    if find_spec("kmedoids") is None:
        return row | {"peer": "none; pip install kmedoids"}
    import kmedoids

    def peer() -> Any:
        return kmedoids.fasterpam(cdist(X, X), start.copy(), n_cpu=thread_count())

    peer_seconds, theirs = median_seconds(peer, repeats)
    return beside(row, "cdist + kmedoids.fasterpam", peer_seconds) | {
        "cost over peer's": f"{model.inertia_ / theirs.loss:.5f}",
        "agrees": bool(model.inertia_ <= _COST_MARGIN * theirs.loss),
    }
