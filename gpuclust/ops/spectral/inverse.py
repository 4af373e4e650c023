"""Subspace iteration with the inverse of a sparse Laplacian, on the host."""

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array

from gpuclust.kernels.cpu.memory import aligned
from gpuclust.kernels.cpu.octets import LANES
from gpuclust.kernels.cpu.threads import for_ranges
from gpuclust.ops.spectral.factor import Inverse

_MAX_ITER = 60


def inverse_iteration(
    adjacency: csr_array, null: np.ndarray, tolerances: np.ndarray, rng: np.random.Generator
) -> np.ndarray | None:
    """An eigenvector beyond `null` for each tolerance, or None if the spectrum is too flat.

    A tolerance is the angle by which a further step may turn the vector.
    """
    inverse = Inverse(adjacency)
    count = len(tolerances)
    n = len(null)
    width = -(-(count + count // 4 + 4) // LANES) * LANES
    null = null[inverse.order]
    panels = aligned((width // LANES, n, LANES), np.float64)
    X = rng.random((n, width))
    Y = np.empty((n, width))
    products = np.empty((2, width, width))

    def invert(start: int, stop: int) -> None:
        panel = panels[start // LANES]
        panel[:] = X[:, start:stop]
        inverse.apply(panel)
        scipy.linalg.blas.dger(-1, null @ panel, null, a=panel.T, overwrite_a=True)
        Y[:, start:stop] = panel

    def multiply(which: int, _: int) -> None:
        np.matmul(Y.T, (Y, X)[which], out=products[which])

    work = len(inverse.factor.rows) * width
    X -= 0.5
    scipy.linalg.blas.dger(-1, null @ X, null, a=X.T, overwrite_a=True)
    for_ranges(invert, width, LANES, work)
    X = np.ascontiguousarray(scipy.linalg.qr(Y, mode="economic", check_finite=False)[0])
    for _ in range(_MAX_ITER):
        for_ranges(invert, width, LANES, work)
        for_ranges(multiply, 2, 1, X.size * width)
        overlaps, energies = products
        norms = np.sqrt(overlaps.diagonal())
        turns = 1 - (energies.diagonal() / norms)[:count] ** 2
        scales = np.outer(norms, norms)
        rotation = scipy.linalg.eigh(energies / scales, overlaps / scales)[1] / norms[:, None]
        np.matmul(Y, rotation, out=X)
        if (turns < tolerances**2).all():
            return X[np.argsort(inverse.order), :count]
    return None
