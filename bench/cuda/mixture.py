"""Plain EM on rows that are already on the GPU, beside scikit-learn's array-API mode there."""

import os
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import numpy as np
import sklearn.mixture
from sklearn.utils import get_tags

from bench.cpu.mixture import ITERATIONS, Row, blobs, plain_em, timed_fit
from gpuclust import GaussianMixture
from gpuclust.ops import gpu
from gpuclust.ops.transfer import to_numpy

# The covariance type, the spread of the centres under unit noise, and the targets on an H100.
_GAUSSIANS = (("full", 4, "5 ms an iteration"), ("full", 0.3, None), ("diag", 4, None))


def rows(quick: bool) -> Iterator[Row]:
    n, d, k = (200, 3, 2) if quick else (1_000_000, 32, 32)
    device = gpu.open_gpu()
    with device.activate():
        for kind, spread, target in _GAUSSIANS:
            X = blobs(n, d, k, spread).astype(np.float32)
            options = plain_em(X, k, kind)
            on_device = device.upload(X)
            ours = GaussianMixture(**options, accelerate=False)
            seconds = timed_fit(ours, on_device, 1 if quick else 3)["seconds"]
            expected = GaussianMixture(**options, accelerate=False, device="cpu")
            timed_fit(expected, X, 1)
            row: Row = {
                "work": f"EM, {kind}, {n:,} x {d} float32, k = {k}, centres spread by {spread}",
                "seconds": seconds,
                "ms an iteration": 1000 * seconds / ITERATIONS,
                "log-likelihood less the CPU's": ours.lower_bound_ - expected.lower_bound_,
                "agrees": abs(ours.lower_bound_ - expected.lower_bound_) < 1e-3,
            }
            # scikit-learn cannot run on the stand-in driver, so a quick run keeps it on the host.
            row |= _peer(options, X if quick else on_device, np.asarray if quick else device.upload)
            if "peer seconds" in row:
                row["ratio"] = row["peer seconds"] / seconds
            yield row | ({"target": target} if target and not quick else {})


def _peer(options: dict[str, Any], X: Any, upload: Any) -> Row:
    start = {name: upload(value) for name, value in options.items() if name.endswith("_init")}
    peer = sklearn.mixture.GaussianMixture(**options | start)
    if not get_tags(peer).array_api_support:
        return {"peer": "none; pip install 'scikit-learn>=1.8'"}
    with (
        patch.dict(os.environ, SCIPY_ARRAY_API="1"),
        sklearn.config_context(array_api_dispatch=True),
    ):
        try:
            seconds = timed_fit(peer, X, 1)["seconds"]  # it waits for the GPU in each iteration
        except ValueError as error:  # it finds some float32 covariances ill-defined
            return {"peer": f"scikit-learn failed: {error}"}
    return {
        "peer": "scikit-learn",
        "peer seconds": seconds,
        "peer log-likelihood": float(to_numpy(peer.lower_bound_)),
    }
