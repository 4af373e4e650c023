"""Linkage beside fastcluster."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.measure import Job, measure
from bench.workloads import height_error, peers

# How many times faster than the peer each method is meant to be, on blobs.
_TARGETS = {"ward": 4, "average": 4, "complete": 4, "single": 2, "centroid": 1}


def rows(quick: bool) -> Iterator[dict[str, Any]]:
    n, repeats = (1000, 1) if quick else (20_000, 3)
    blobs = {}
    for method in ("ward", "average", "complete", "weighted", "single", "centroid", "median"):
        blobs[method] = beside_peers(Job(method, "blobs", n, 16), repeats)
        yield blobs[method] | ({"target": f"{_TARGETS[method]}x"} if method in _TARGETS else {})
    for kind, methods in (
        ("uniform", ("ward", "average", "single")),
        ("chain", ("ward", "average")),
    ):
        for method in methods[: 1 if quick else None]:
            yield beside_peers(Job(method, kind, n, 16), repeats)

    equal = alone(Job("ward", "equal", n, 16), repeats)[0]
    yield equal | {"target": f"{3 * blobs['ward']['seconds']:.2f} s"}
    yield alone(Job("ward", "blobs", 5 * n, 16), 1)[0] | {"target": "600 MB"}


def alone(job: Job, repeats: int) -> tuple[dict[str, Any], np.ndarray]:
    seconds, peak_mb, tree = measure("gpuclust", job, repeats)
    work = f"{job.method}, {job.kind}, {job.n:,} x {job.d}"
    work += f", max_memory {job.max_memory / 1e6:,.0f} MB" if job.max_memory else ""
    return {"work": work, "seconds": seconds, "peak MB": round(peak_mb)}, tree


def beside_peers(job: Job, repeats: int) -> dict[str, Any]:
    row, tree = alone(job, repeats)
    theirs = {peer: measure(peer, job, repeats) for peer in peers(job.method)}
    peer = min(theirs, key=lambda name: theirs[name].seconds)
    error = height_error(tree, theirs[peer].tree)
    same_merges = np.array_equal(tree[:, [0, 1, 3]], theirs[peer].tree[:, [0, 1, 3]])
    return row | {
        "peer": peer,
        "peer seconds": theirs[peer].seconds,
        "peer MB": round(theirs[peer].peak_mb),
        "ratio": theirs[peer].seconds / row["seconds"],
        "height error": error,
        "agrees": bool(same_merges and error <= 1e-9),
    }
