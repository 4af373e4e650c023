"""Subspace iteration with the inverse of a sparse Laplacian, on the host."""

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import splu

from gpuclust.kernels.cpu import triangular
from gpuclust.kernels.cpu.memory import aligned
from gpuclust.kernels.cpu.threads import for_ranges

_SHIFT = 1e-10  # makes the Laplacian definite, and is below the eigenvalues that matter
_MAX_ITER = 60


class Inverse:
    """Of I - adjacency, with the vertices in `order`, which keeps the factor sparse."""

    def __init__(self, adjacency: csr_array) -> None:
        matrix = (1 + _SHIFT) * eye_array(adjacency.shape[0], format="csr") - adjacency
        # It is symmetric and definite, so it needs no pivoting, and U is D L'.
        options = {"SymmetricMode": True, "Equil": False}
        factors = splu(matrix.T, "MMD_AT_PLUS_A", 0, relax=1, panel_size=4, options=options)
        self.order, self.lower = np.argsort(factors.perm_c), factors.L
        self.pivots = factors.U.diagonal()
        self.lower.data[self.lower.data > 0] = 0  # the rest is negative, as in the matrix

    def times(self, X: np.ndarray) -> np.ndarray:
        """X has a multiple of `LANES` columns."""
        lower, result = self.lower, np.empty(X.shape)

        def task(start: int, stop: int) -> None:
            part = aligned((len(X), triangular.LANES), np.float64)
            part[:] = X[:, start:stop]
            triangular.solve(lower.indptr, lower.indices, lower.data, self.pivots, part)
            result[:, start:stop] = part

        for_ranges(task, X.shape[1], triangular.LANES, lower.nnz * X.shape[1])
        return result


def inverse_iteration(
    adjacency: csr_array, null: np.ndarray, tolerances: np.ndarray, rng: np.random.Generator
) -> np.ndarray | None:
    """An eigenvector beyond `null` for each tolerance, or None if the spectrum is too flat.

    A tolerance is the angle by which a further step may turn the vector.
    """
    inverse, count = Inverse(adjacency), len(tolerances)
    width = -(-(count + count // 4 + 4) // triangular.LANES) * triangular.LANES
    null = null[inverse.order]

    def deflated(X: np.ndarray) -> np.ndarray:
        return scipy.linalg.blas.dger(-1, null @ X, null, a=X.T, overwrite_a=True).T

    X = deflated(inverse.times(deflated(rng.random((len(null), width)) - 0.5)))
    X = scipy.linalg.qr(X, mode="economic", check_finite=False)[0]
    for _ in range(_MAX_ITER):
        Y = deflated(inverse.times(X))
        overlaps, energies = Y.T @ Y, Y.T @ X
        norms = np.sqrt(overlaps.diagonal())
        turns = 1 - (energies.diagonal() / norms)[:count] ** 2
        scales = np.outer(norms, norms)
        X = Y @ (scipy.linalg.eigh(energies / scales, overlaps / scales)[1] / norms[:, None])
        if (turns < tolerances**2).all():
            return X[np.argsort(inverse.order), :count]
    return None
