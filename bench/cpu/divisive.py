"""DIANA beside R's `cluster::diana`, and bisecting k-means beside scikit-learn's."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import RandomState
from sklearn.cluster import BisectingKMeans

from bench.measure import beside, measured, median_seconds
from bench.workloads import table
from gpuclust.hierarchy.divisive import DivisiveClustering
from gpuclust.metrics import within_cluster_score

_PEER = """
given <- commandArgs(trailingOnly = TRUE)
x <- matrix(readBin(given[1], "double", file.size(given[1]) / 8), ncol = 8, byrow = TRUE)
time <- system.time(tree <- cluster::diana(x, keep.diss = FALSE, keep.data = FALSE))
cat(time[["elapsed"]], sprintf("%.17g", sort(tree$height)))
"""


def rows(quick: bool) -> Iterator[dict[str, Any]]:
    yield _diana(300 if quick else 2000)
    yield _lopsided(200 if quick else 5000)
    yield _bisecting(2000 if quick else 100_000)


def _diana(n: int) -> dict[str, Any]:
    X = table("blobs", n, 8)
    model = DivisiveClustering(device="cpu")
    model.fit(X)  # loads or compiles the kernels
    row = measured(lambda: model.fit(X), 5)[0] | {"work": f"DIANA, {n:,} x 8"}
    if shutil.which("Rscript") is None:
        return row | {"peer": "missing: needs Rscript"}
    with tempfile.TemporaryDirectory() as folder:
        X.tofile(data := Path(folder, "table.bin"))
        output = subprocess.check_output(["Rscript", "-", data], input=_PEER, text=True)
    peer_seconds, *heights = map(float, output.split())
    return beside(row, "R diana", peer_seconds) | {
        "agrees": bool(np.allclose(model.linkage_matrix_[:, 2], heights, rtol=1e-9)),
    }


def _lopsided(n: int) -> dict[str, Any]:
    """Such rows leave their cluster one at a time, so the tree is nearly n deep."""
    fit = DivisiveClustering(device="cpu").fit
    shells, gaussian = (partial(fit, table(kind, n, 200)) for kind in ("shells", "one blob"))
    shells()
    row = measured(shells, 3)[0] | {"work": f"DIANA, shells, {n:,} x 200"}
    return beside(row, "our DIANA of one blob", median_seconds(gaussian, 3)[0])


def _bisecting(n: int, k: int = 20) -> dict[str, Any]:
    """Ten fits each, since the cost of one varies by a tenth with its random starts."""
    X = table("blobs", n, 16)
    ours = DivisiveClustering(
        k, method="bisecting", compute_full_tree=False, random_state=RandomState(0), device="cpu"
    )
    theirs = BisectingKMeans(k, random_state=RandomState(0))
    ours.fit(X[:2000])

    def ten_fits(model: Any) -> tuple[float, float]:
        seconds, fits = median_seconds(lambda: [model.fit_predict(X) for _ in range(10)], 1)
        return seconds / 10, sum(within_cluster_score(X, labels) for labels in fits)

    (seconds, cost), (peer_seconds, peer_cost) = ten_fits(ours), ten_fits(theirs)
    return {
        "work": f"bisecting k-means, {n:,} x 16, k = {k}",
        "seconds": seconds,
        "peer": "scikit-learn",
        "peer seconds": peer_seconds,
        "ratio": peer_seconds / seconds,
        "cost over the peer's": cost / peer_cost,
        "agrees": cost < 1.1 * peer_cost,
    }
