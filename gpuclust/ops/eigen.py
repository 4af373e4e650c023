"""The least eigenpairs of a connected graph's normalised Laplacian, from SciPy and CuPy.

Lanczos iteration needs steps in proportion to a graph's depth, and a sparse factorisation needs
the cube of its width. So thin graphs, as of data with few dimensions, are factorised on the host
for inverse iteration; all others take Lanczos, on the GPU if there is one. Where Lanczos stalls, as
it does on parts that barely touch, the graph is factorised after all if that proves cheap.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import count as counter
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from array_api_compat import is_cupy_namespace
from scipy.sparse import csr_array, eye_array, tril
from scipy.sparse.csgraph import breadth_first_order, depth_first_order
from scipy.sparse.linalg import LinearOperator, eigsh, spilu

from gpuclust.kernels.cpu import triangular
from gpuclust.kernels.cpu.axpy import LANES
from gpuclust.kernels.cpu.memory import aligned
from gpuclust.kernels.cpu.threads import for_ranges
from gpuclust.ops.gpu import GpuFallbackWarning, zeroed_allocations
from gpuclust.ops.portable import Ops

_DENSE = 256  # vertices up to which LAPACK is quicker
_THIN = 100  # width^3 over depth x edges: about 5 in the plane, and over 300 in space
_PATIENCE = 600  # products of Lanczos, before a factorisation is considered
_CHEAP = 20_000  # its multiply-adds for each edge, about the time of a few thousand products
_TOLERANCE = 1e-6  # of Lanczos' residuals
_FINE, _COARSE = 1e-4, 3e-2  # of inverse iteration. The error of a value is about the square.
_GLANCE = 0.01  # a search for a missed eigenvalue is this exact, relative to the last one found
_SHIFT = 1e-10  # makes the Laplacian definite, and is below the eigenvalues that matter
_MAX_ITER = 60  # of inverse iteration


class Eigenpairs(NamedTuple):
    values: np.ndarray  # (count,) ascending
    vectors: np.ndarray  # (vertices, count) orthonormal


class _StalledError(Exception):
    """Lanczos should give way to a factorisation."""


def least_eigenpairs(
    adjacency: csr_array,
    null: np.ndarray,
    count: int,
    used: int,
    rng: np.random.Generator,
    ops: Ops,
) -> Eigenpairs:
    """Of I - adjacency, beyond the eigenvalue 0 with the unit vector `null`.

    Only the first `used` vectors need to be accurate.
    """
    n = len(null)
    vectors = None
    if n <= max(_DENSE, 5 * count):
        laplacian = np.eye(n) - adjacency.toarray() + 3 * np.outer(null, null)
        return Eigenpairs(*scipy.linalg.eigh(laplacian, subset_by_index=(0, count - 1)))
    sweep = breadth_first_order(adjacency, 0, return_predecessors=False)
    adjacency, null = permuted(adjacency, sweep), null[sweep]  # neighbours are then near in memory
    lanczos = partial(_lanczos, adjacency, null, count, rng, is_cupy_namespace(ops.xp))
    products = counter(1)

    def give_way() -> None:
        if next(products) == _PATIENCE and factor_work(adjacency) < _CHEAP * adjacency.nnz:
            raise _StalledError

    if not is_thin(adjacency):
        with suppress(_StalledError):
            vectors = lanczos(give_way)
    if vectors is None:
        tolerances = np.where(np.arange(count) < used, _FINE, _COARSE)
        vectors = inverse_iteration(adjacency, null, tolerances, rng)
    if vectors is None:
        vectors = lanczos(lambda: None)
    values = _rayleigh(adjacency, vectors)
    order = np.argsort(values, kind="stable")
    return Eigenpairs(values[order], vectors[np.ix_(np.argsort(sweep), order)])


def is_thin(adjacency: csr_array) -> bool:
    """Judged by the layers of a breadth-first search."""
    parents = breadth_first_order(adjacency, 0)[1]
    depths = (parents >= 0).astype(np.intp)
    parents[0] = 0
    while parents.any():  # each pass doubles the reach
        depths = depths + depths[parents]
        parents = parents[parents]
    layers = np.bincount(depths)
    return bool(float(layers.max()) ** 3 < _THIN * len(layers) * adjacency.nnz)


def _rayleigh(adjacency: csr_array, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", vectors, vectors - adjacency @ vectors)


def _lanczos(
    adjacency: csr_array,
    null: np.ndarray,
    count: int,
    rng: np.random.Generator,
    on_gpu: bool,
    each_product: Callable[[], None],
) -> np.ndarray:
    """It can miss copies of a repeated eigenvalue, so it looks again until it finds none."""
    n = len(null)
    matrix = eye_array(n, format="csr") + adjacency
    leading = partial(_cupy if on_gpu else _scipy, each_product, matrix)
    vectors = leading(null[:, None], count, rng.normal(size=n), _TOLERANCE)
    values = _rayleigh(adjacency, vectors)
    for _ in range(count):
        known = np.column_stack([null, vectors])
        last = np.argmax(values)
        missed = leading(known, 1, rng.normal(size=n), max(_GLANCE * values[last], _TOLERANCE))
        if _rayleigh(adjacency, missed)[0] >= values[last] * (1 - _TOLERANCE):
            break
        missed = leading(known, 1, missed[:, 0], _TOLERANCE / 10)  # alone, it stops sooner
        values[last], vectors[:, last] = _rayleigh(adjacency, missed)[0], missed[:, 0]
    return vectors


def _deflated(each_product: Callable[[], None], matrix: Any, known: Any) -> Callable[[Any], Any]:
    """The matrix, but 0 on its known eigenvectors, which are the rows of an array."""

    def product(x: Any) -> Any:
        each_product()
        y = matrix @ x
        return y - known.T @ (known @ y)

    return product


def _scipy(
    each_product: Callable[[], None], matrix: csr_array, known: np.ndarray, count: int,
    start: np.ndarray, tolerance: float,
) -> np.ndarray:  # fmt: skip
    """The leading eigenvectors of a positive matrix, beyond the known ones."""
    product = _deflated(each_product, matrix, np.ascontiguousarray(known.T))
    operator = LinearOperator(matrix.shape, product, dtype=np.float64)
    return eigsh(operator, count, which="LA", v0=start, ncv=2 * count + 16, tol=tolerance)[1]


def _cupy(
    each_product: Callable[[], None], matrix: csr_array, known: np.ndarray, count: int,
    start: np.ndarray, tolerance: float,
) -> np.ndarray:  # fmt: skip
    """CuPy's solver breaks down where a graph has few distinct eigenvalues; SciPy's does not."""
    import cupy

    linalg = import_module("cupyx.scipy.sparse.linalg")
    matrix = matrix.sorted_indices()  # or CuPy would sort them, in several copies
    parts = tuple(cupy.asarray(part) for part in (matrix.data, matrix.indices, matrix.indptr))
    on_gpu = import_module("cupyx.scipy.sparse").csr_matrix(parts, shape=matrix.shape)
    product = _deflated(each_product, on_gpu, cupy.asarray(known.T, order="C"))
    operator = linalg.LinearOperator(matrix.shape, product, dtype=np.float64)
    with suppress(np.linalg.LinAlgError):  # NaN has reached its small eigenproblem
        with zeroed_allocations():  # its first step adds 0 times a vector that it has not written
            pairs = linalg.eigsh(operator, count, which="LA", v0=cupy.asarray(start), tol=tolerance)
        values, vectors = (cupy.asnumpy(part) for part in pairs)
        residuals = _deflated(each_product, matrix, known.T)(vectors) - vectors * values
        overlaps = vectors.T @ vectors - np.eye(count)
        error = np.linalg.norm(residuals) + np.linalg.norm(overlaps)
        if error < 10 * count * tolerance:  # NaN is not
            return np.linalg.qr(vectors)[0]  # its own can be 1e-5 off unit length
    warnings.warn(
        "CuPy's eigensolver broke down on this graph, so SciPy's solves it on the CPU.",
        GpuFallbackWarning,
        stacklevel=2,
    )
    return _scipy(each_product, matrix, known, count, start, tolerance)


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
        triangular.solve(inverse.factor, panel)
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
        rows = aligned((n, LANES), np.float64)
        done = 0
        while done < n:
            done = triangular.factorise(
                matrix.indptr, matrix.indices, matrix.data, parents, self.factor, seen, stack, rows,
                done,
            )  # fmt: skip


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
