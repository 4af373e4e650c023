"""One library's linkage in a process of its own, whose peak memory is then the job's."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from bench.ceiling import share
from bench.measure import Row, beside, in_new_process, median_seconds, peak_mb
from bench.workloads import table

_MOST_FOR_PAIRS = 50_000  # rows, beyond which a peer that measures all pairs is no rival


class Job(NamedTuple):
    method: str
    kind: str
    n: int
    d: int
    max_memory: float | None = None  # ours alone
    metric: str = "euclidean"
    dtype: str = "float64"

    def __str__(self) -> str:
        method = self.method + f" of {self.metric}" * (self.metric != "euclidean")
        work = f"{method}, {self.kind}, {self.n:,} x {self.d}" + " float32" * ("32" in self.dtype)
        return work + (f", max_memory {self.max_memory / 1e6:,.0f} MB" if self.max_memory else "")


def alone(job: Job, repeats: int) -> tuple[Row, np.ndarray]:
    seconds, peak, tree = in_new_process(_measure, "gpuclust", job, repeats)
    row = {"work": str(job), "seconds": seconds, "MB": round(peak)}
    return share(row, job.n**2 / 2 * job.d, job.dtype), tree


def beside_peers(job: Job, repeats: int) -> Row:
    row, tree = alone(job, repeats)
    theirs = {peer: in_new_process(_measure, peer, job, repeats) for peer in _peers(job)}
    peer = min(theirs, key=lambda name: theirs[name][0])
    seconds, peak, expected = theirs[peer]
    error = height_error(tree, expected)
    if job.dtype == "float32":  # merges within rounding of each other may swap
        agrees = error <= 1e-3
    else:
        same = peer == "quitefastmst" or np.array_equal(tree[:, [0, 1, 3]], expected[:, [0, 1, 3]])
        agrees = same and error <= 1e-9
    found = {"peer MB": round(peak), "height error": error, "agrees": bool(agrees)}
    return beside(row, peer, seconds) | found


def height_error(tree: np.ndarray, expected: np.ndarray) -> float:
    """The largest relative difference between the sorted heights of two trees."""
    ours, theirs = np.sort(tree[:, 2]), np.sort(expected[:, 2])
    return float(np.max(np.abs(ours - theirs) / np.maximum(theirs, np.finfo(float).tiny)))


def _peers(job: Job) -> list[str]:
    """Ward's `linkage_vector` measures pairs again and again, which loses with many columns."""
    if (
        job.method == "single"
        and (job.d == 2 or job.n > _MOST_FOR_PAIRS)
        and find_spec("quitefastmst")
    ):
        return ["quitefastmst"]
    if find_spec("fastcluster") is None:
        return ["scipy.linkage"]
    vector = job.method in ("single", "ward", "centroid", "median") and job.d < 100
    return ["fastcluster.linkage", *["fastcluster.linkage_vector"] * vector]


def _measure(contender: str, job: Job, repeats: int) -> tuple[float, float, np.ndarray]:
    X = table(job.kind, job.n, job.d, job.dtype)
    # Loads or compiles the kernels, also those of the k-d tree and those that need no matrix.
    small = job._replace(max_memory=job.max_memory and min(job.max_memory, 1e7))
    _linkage_of(contender, small)(X[: 10_000 if contender == "gpuclust" else 1000])
    seconds, tree = median_seconds(partial(_linkage_of(contender, job), X), repeats)
    return seconds, peak_mb(), tree


def _linkage_of(contender: str, job: Job) -> Callable[[np.ndarray], np.ndarray]:
    """Imports the one library only."""
    options: Row = {"method": job.method, "metric": job.metric}
    if contender == "gpuclust":
        from gpuclust import linkage

        return partial(linkage, **options, max_memory=job.max_memory, device="cpu")
    if contender == "quitefastmst":
        from quitefastmst import mst_euclid

        return lambda X: np.broadcast_to(mst_euclid(X)[0][:, None], (len(X) - 1, 4))
    if contender == "scipy.linkage":
        import scipy.cluster.hierarchy

        return partial(scipy.cluster.hierarchy.linkage, **options)
    import fastcluster

    return partial(getattr(fastcluster, contender.removeprefix("fastcluster.")), **options)
