"""From an embedding, or from too many components, to k clusters."""

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array

from gpuclust.distances.space import Space
from gpuclust.ops.portable import Ops
from gpuclust.partition.kmeans import KMeans


def by_kmeans(
    embedding: np.ndarray, counts: np.ndarray, n_init: int, rng: np.random.Generator, ops: Ops
) -> np.ndarray:
    """The first start is the means of `by_pivots`' clusters."""
    k = embedding.shape[1]
    weights = counts if counts.max() > 1 else None
    groups = by_pivots(embedding)
    sums = np.stack([np.bincount(groups, column, k) for column in embedding.T], axis=1)
    means = sums / np.maximum(np.bincount(groups, minlength=k), 1)[:, None]
    device = ops.device_argument
    fits = (
        KMeans(k, init=init, tol=1e-4, random_state=rng, device=device).fit(
            embedding, None, weights
        )
        for init in [means, *["k-means++"] * (n_init - 1)]
    )
    return min(fits, key=lambda fit: fit.inertia_).labels_


def unit_rows(embedding: np.ndarray) -> np.ndarray:
    """Ng, Jordan and Weiss (2002). Loosely held rows lie near 0, and would make one huge cluster.

    No row is 0, as each has its component's indicator.
    """
    return embedding / np.linalg.norm(embedding, axis=1, keepdims=True)


def by_pivots(embedding: np.ndarray) -> np.ndarray:
    """Damle, Minden and Ying (2019): turn k nearly orthogonal rows onto the axes. No draws."""
    k = embedding.shape[1]
    pivots = scipy.linalg.qr(embedding.T, mode="r", pivoting=True)[1][:k]
    left, _, right = np.linalg.svd(embedding[pivots].T)
    return np.abs(embedding @ (left @ right)).argmax(axis=1)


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
