"""From an embedding, or from too many components, to k clusters."""

from typing import Any

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array

from gpuclust.distances.space import Space
from gpuclust.ops.host import one_blas_thread
from gpuclust.ops.portable import Ops
from gpuclust.partition.kmeans import KMeans

_MOST_ROTATIONS = 100


def by_kmeans(
    embedding: np.ndarray,
    k: int,
    counts: np.ndarray,
    n_init: int,
    rng: np.random.Generator,
    ops: Ops,
) -> np.ndarray:
    """The first start is the means of `by_pivots`' clusters, if there are k columns for it."""
    weights = counts if counts.max() > 1 else None
    starts: list[Any] = ["k-means++"] * n_init
    if embedding.shape[1] >= k:
        groups = by_pivots(embedding[:, :k])
        sizes = np.maximum(np.bincount(groups, minlength=k), 1)
        starts[0] = _sums(embedding, groups, k) / sizes[:, None]
    device = ops.device_argument
    fits = (
        KMeans(k, init=init, tol=1e-4, random_state=rng, device=device).fit(
            embedding, None, weights
        )
        for init in starts
    )
    return min(fits, key=lambda fit: fit.inertia_).labels_


def unit_rows(embedding: np.ndarray) -> np.ndarray:
    """Ng, Jordan and Weiss (2002). Loosely held rows lie near 0, and would make one huge cluster.

    A row is 0 only if the embedding lacks its component's indicator.
    """
    lengths = np.linalg.norm(embedding, axis=1, keepdims=True)
    return embedding / np.where(lengths > 0, lengths, 1)


def by_pivots(embedding: np.ndarray) -> np.ndarray:
    """Damle, Minden and Ying (2019): turn k nearly orthogonal rows onto the axes. No draws."""
    k = embedding.shape[1]
    pivots = scipy.linalg.qr(embedding.T, mode="r", pivoting=True)[1][:k]
    left, _, right = np.linalg.svd(embedding[pivots].T)
    return np.abs(embedding @ (left @ right)).argmax(axis=1)


def by_rotation(embedding: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Yu and Shi (2003): give each row its nearest axis, turn the axes to their rows, and repeat.

    It starts from `by_pivots`, and so draws nothing.
    """
    k = embedding.shape[1]
    with one_blas_thread():
        rows = unit_rows(embedding / np.sqrt(counts @ embedding**2))
        labels = by_pivots(embedding)
        for _ in range(_MOST_ROTATIONS):
            left, _, right = np.linalg.svd(_sums(rows * counts[:, None], labels, k))
            before = labels
            labels = (rows @ (left @ right).T).argmax(axis=1)
            if np.array_equal(labels, before):
                break
    return labels


def _sums(rows: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    return np.stack([np.bincount(labels, column, k) for column in rows.T], axis=1)


def by_components(
    components: np.ndarray, k: int, graph: csr_array, space: Space | None
) -> np.ndarray:
    """The first k components are clusters, and each other joins one of them.

    It joins that with the row nearest to its own vertex of highest degree; or, if there are no
    distances, the last.
    """
    owners = np.minimum(np.arange(components.max() + 1), k - 1)
    if space is not None and len(owners) > k:
        by_degree = np.argsort(-graph.sum(axis=1), kind="stable")
        hubs = by_degree[np.unique(components[by_degree], return_index=True)[1]][k:]
        cores = np.flatnonzero(components < k)
        nearest = space.take(hubs).nearest(space.take(cores))
        owners[k:] = components[cores[nearest.indices]]
    return owners[components]


def by_first_rows(labels: np.ndarray) -> np.ndarray:
    """The same clusters, numbered in the order of their first rows."""
    _, firsts, groups = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[groups]
