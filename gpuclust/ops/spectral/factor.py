"""The inverse of a sparse Laplacian, as a factorisation on the host."""

import numpy as np
from scipy.sparse import csr_array, eye_array, tril
from scipy.sparse.csgraph import depth_first_order
from scipy.sparse.linalg import spilu

from gpuclust.kernels.cpu import triangular
from gpuclust.kernels.cpu.memory import aligned
from gpuclust.kernels.cpu.octets import LANES

_SHIFT = 1e-10  # makes the Laplacian definite, and is below the eigenvalues that matter


def factor_work(adjacency: csr_array) -> float:
    """The multiply-adds that an `Inverse` would take."""
    matrix = (1 + _SHIFT) * eye_array(adjacency.shape[0], format="csr") - adjacency
    counts = _elimination_tree(permuted(matrix, _minimum_degree(matrix)))[1]
    return float((counts.astype(np.float64) ** 2).sum())


class Inverse:
    """Of I - adjacency, with the vertices in `order`, which keeps the factor sparse."""

    def __init__(self, adjacency: csr_array) -> None:
        n = adjacency.shape[0]
        matrix = (1 + _SHIFT) * eye_array(n, format="csr") - adjacency
        order = _minimum_degree(matrix)
        self.order = order[_children_first(_elimination_tree(permuted(matrix, order))[0])]
        matrix = permuted(matrix, self.order)
        parents, counts = _elimination_tree(matrix)
        starts = np.cumsum(counts) - counts
        size = counts.sum()
        self.factor = triangular.Factor(
            starts, starts.copy(), np.empty(size, np.uint32), np.empty(size), np.empty(n)
        )
        seen, stack = np.full((2, n), -1, np.int32)
        triangular.factorise(
            matrix.indptr, matrix.indices, matrix.data, parents, self.factor, seen, stack,
            aligned((n, LANES), np.float64),
        )  # fmt: skip

    def apply(self, panel: np.ndarray) -> None:
        """In place, to `LANES` contiguous columns."""
        triangular.solve(self.factor, panel)


def permuted(matrix: csr_array, order: np.ndarray) -> csr_array:
    """Rows and columns alike."""
    rows = matrix[order]
    places = np.empty(len(order), matrix.indices.dtype)
    places[order] = np.arange(len(order))
    return csr_array((rows.data, places[rows.indices], rows.indptr), matrix.shape)


def _minimum_degree(matrix: csr_array) -> np.ndarray:
    """SciPy gives this order only with a factorisation, so it makes one that drops everything."""
    options = {"SymmetricMode": True, "Equil": False}
    factors = spilu(tril(matrix, format="csc"), 1e9, 1, "basic", "MMD_AT_PLUS_A", 0, 1, 1, options)
    return np.argsort(factors.perm_c)


def _elimination_tree(matrix: csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Each column's parent, or -1, and its number of entries in the factor."""
    parents, seen = np.full((2, matrix.shape[0]), -1, np.int32)
    counts = np.zeros(len(parents), np.int64)
    triangular.elimination_tree(matrix.indptr, matrix.indices, parents, counts, seen)
    return parents, counts


def _children_first(parents: np.ndarray) -> np.ndarray:
    """An order with the same fill in which every subtree is a range, and so stays in the cache."""
    n = len(parents)
    edges = np.where(parents < 0, n, parents), np.arange(n, dtype=parents.dtype)
    return depth_first_order(csr_array((np.ones(n), edges), (n + 1, n + 1)), n)[0][:0:-1]
