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
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import breadth_first_order
from scipy.sparse.linalg import LinearOperator, eigsh

from gpuclust.ops.contract import Ops
from gpuclust.ops.gpu import GpuFallbackWarning, zeroed_allocations
from gpuclust.ops.spectral.factor import factor_work, permuted
from gpuclust.ops.spectral.inverse import inverse_iteration

_DENSE = 256  # vertices up to which LAPACK is quicker
_THIN = 100  # width^3 over depth x edges: about 5 in the plane, and over 300 in space
_PATIENCE = 600  # products of Lanczos, before a factorisation is considered
_CHEAP = 20_000  # its multiply-adds for each edge, about the time of a few thousand products
_TOLERANCE = 1e-6  # of Lanczos' residuals
_FINE, _COARSE = 1e-4, 3e-2  # of inverse iteration. The error of a value is about the square.
_GLANCE = 0.01  # a search for a missed eigenvalue is this exact, relative to the last one found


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
