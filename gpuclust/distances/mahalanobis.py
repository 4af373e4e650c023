"""Mahalanobis' metric, as the Euclidean distance between whitened rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuclust.data.arrays import Source, as_source
from gpuclust.distances.metric import Metric, plain_metric
from gpuclust.ops.choice import host_ops
from gpuclust.ops.host import one_blas_thread
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import to_numpy

_EPSILON = 2.0**-52
_ROUNDING = 1e-6  # of the largest eigenvalue: how far below zero those of a given VI may be


@dataclass(frozen=True, kw_only=True)
class Mahalanobis(Metric):
    origin: np.ndarray  # (d,) a fitted row, so that far data loses no digits
    whitening: np.ndarray  # (d, d), whose product with its transpose is the inverse covariance

    def floats(self, source: Source, ops: Ops, itemsize: int) -> Array:
        """On the host and without BLAS, so that a row has the same bits among any others."""
        gaps = np.ascontiguousarray(_finite_rows(source) - self.origin)
        return ops.upload(np.einsum("nd,dk->nk", gaps, self.whitening))


def learn(
    tables: dict[str, Any], params: dict[str, Any], counted: np.ndarray | None
) -> tuple[Metric, list[Source]]:
    """Unless `VI` is given, the covariance is that of the `counted` rows of all the tables."""
    metric, sources = plain_metric("mahalanobis", params, tables)
    rows = np.vstack([_finite_rows(source) for source in sources])
    rows = rows if counted is None else rows[counted]
    with one_blas_thread():
        if "VI" in params:
            whitening = _root_of(params["VI"], metric.width)
        else:
            whitening = _whitening_of(rows, min(source.itemsize for source in sources))
    whitening = np.ascontiguousarray(whitening)
    return Mahalanobis(**vars(metric), origin=rows[0].copy(), whitening=whitening), sources


def _finite_rows(source: Source) -> np.ndarray:
    """Float64 on the host."""
    rows = to_numpy(source.array).astype(np.float64, copy=False)
    source.largest_magnitude(rows, host_ops())
    return rows


def _whitening_of(rows: np.ndarray, itemsize: int) -> np.ndarray:
    """Directions in which the rows vary by no more than their rounding count for nothing."""
    n, d = rows.shape
    if n <= d:
        raise ValueError(
            f"the mahalanobis metric needs more rows than columns to learn their covariance, but "
            f"has {n} sample(s) of {d} columns; give its inverse as VI, or use fewer columns"
        )
    gaps = rows - rows[0]  # exact zeros for a constant column
    spreads = np.abs(gaps).max(axis=0)
    varying = np.flatnonzero(spreads)
    spreads = spreads[varying]
    gaps = gaps[:, varying] / spreads
    gaps -= gaps.mean(axis=0)
    # The singular values of the rows keep twice the digits of the covariance's eigenvalues.
    _, lengths, axes = np.linalg.svd(np.linalg.qr(gaps, mode="r"))
    deviations = lengths / np.sqrt(n - 1)
    steps = np.spacing(np.abs(rows).max(axis=0)[varying].astype(f"f{itemsize}")) / spreads
    noise = np.abs(axes) @ steps / 2 + 16 * d * _EPSILON * deviations.max(initial=0)
    kept = np.flatnonzero(deviations > noise)
    whitening = np.zeros((d, d))
    whitening[np.ix_(varying, kept)] = axes[kept].T / deviations[kept] / spreads[:, None]
    return whitening


def _root_of(VI: Any, d: int) -> np.ndarray:
    """Only the symmetric part of VI counts in the distance."""
    source = as_source(VI, "VI")
    if source.shape != (d, d):
        raise ValueError(
            f"VI must be the inverse covariance of {d} columns, of shape {(d, d)}, "
            f"not {source.shape}"
        )
    inverse = _finite_rows(source)
    sizes = np.sqrt(np.abs(inverse.diagonal()))
    sizes[sizes == 0] = 1
    inverse = inverse / sizes / sizes[:, None]  # so that the columns' units do not matter
    values, vectors = np.linalg.eigh((inverse + inverse.T) / 2)
    if values[0] < -_ROUNDING * values[-1] or values[-1] <= 0:
        raise ValueError(
            "VI must be positive semidefinite and not zero, as the inverse of a covariance is"
        )
    return sizes[:, None] * vectors * np.sqrt(np.maximum(values, 0))
