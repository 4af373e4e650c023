"""Affinities from scikit-learn's kernels, or from a function. The RBF kernel is our own."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from gpuclust.data.arrays import Source, as_source
from gpuclust.data.sparse import as_sparse_rows, sparse_peak
from gpuclust.data.warning import warn_caller
from gpuclust.ops.host import one_blas_thread
from gpuclust.ops.transfer import to_numpy

# The arguments that each reads.
KERNELS = {
    "additive_chi2": (),
    "chi2": ("gamma",),
    "cosine": (),
    "laplacian": ("gamma",),
    "linear": (),
    "poly": ("gamma", "degree", "coef0"),
    "polynomial": ("gamma", "degree", "coef0"),
    "sigmoid": ("gamma", "coef0"),
}


class AffinityKernel(NamedTuple):
    function: Any  # a name, or a function of two rows
    params: dict[str, Any]

    def matrix(self, source: Source) -> Source:
        """Between all rows, on the host."""
        from sklearn.metrics import pairwise_kernels

        rows = source.array if scipy.sparse.issparse(source.array) else to_numpy(source.array)
        sparse_peak(scipy.sparse.csr_array(rows := rows.astype(np.float64)))  # refuses NaN by cell
        with one_blas_thread():
            values = pairwise_kernels(rows, metric=self.function, **self.params)
        return Source(values, "the kernel's matrix", None)


def as_kernel(
    affinity: Any, gamma: Any, degree: Any, coef0: Any, params: Any
) -> AffinityKernel | None:
    """None for an affinity of another kind. As in scikit-learn, each reads only its own."""
    if not (isinstance(degree, Real) and 0 <= float(degree) < math.inf):
        raise ValueError(f"degree must be a number, 0 or more, not {degree!r}")
    if not (isinstance(coef0, Real) and math.isfinite(coef0)):
        raise ValueError(f"coef0 must be a finite number, not {coef0!r}")
    if not isinstance(params, dict | None):
        raise ValueError(f"kernel_params must be a dict, not {params!r}")
    if callable(affinity):
        return AffinityKernel(affinity, params or {})
    if params:
        warn_caller(f"kernel_params is for a function, and has no effect with {affinity=}")
    if affinity not in KERNELS:
        return None
    given = {"gamma": 1.0 if gamma is None else gamma, "degree": degree, "coef0": coef0}
    return AffinityKernel(affinity, {name: given[name] for name in KERNELS[affinity]})


def kernel_source(X: Any) -> Source:
    is_sparse = scipy.sparse.issparse(X)
    source = Source(as_sparse_rows(X), "X", None) if is_sparse else as_source(X, "X")
    source.require_rows(2)
    return source
