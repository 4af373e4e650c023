"""The graph of neighbours, and its small communities by the Louvain method."""

import numpy as np
from scipy.sparse import csr_array

from gpuclust.ops.plan import spans
from gpuclust.ops.sequential import moved_nodes

_ROWS_AT_A_TIME = 1 << 16


def rank_graph(indices: np.ndarray) -> csr_array:
    """Each row gives its r-th neighbour the weight 1 / sqrt(r), and an edge sums both gifts.

    Ranks mean the same in dense and sparse regions, and for any model of embeddings.
    """
    n, k = indices.shape
    weights = np.tile(np.arange(1, k + 1, dtype=np.float32) ** -0.5, n)
    starts = k * np.arange(n + 1, dtype=np.int32 if n * k < 2**30 else np.int64)
    directed = csr_array((weights, indices.ravel(), starts), (n, n))
    return directed + directed.T


def louvain(graph: csr_array, resolution: float, rng: np.random.Generator) -> np.ndarray:
    """Communities of high modularity (Blondel et al., 2008), numbered without gaps."""
    volumes = graph.sum(axis=1).astype(np.float64)
    penalty = resolution / max(volumes.sum(), 1)
    labels = np.arange(len(volumes))
    while True:
        moved = without_gaps(moved_nodes(graph, volumes, penalty, rng))
        if moved.max() + 1 == len(volumes):
            return labels
        labels = moved[labels]
        graph = contracted(graph, moved)
        volumes = np.bincount(moved, volumes)


def contracted(graph: csr_array, labels: np.ndarray) -> csr_array:
    """A node for each label, with the sums of the edges."""
    k = int(labels.max()) + 1
    members = membership_matrix(labels, k)
    total = csr_array((k, k), dtype=np.float32)
    for span in spans(len(labels), _ROWS_AT_A_TIME):
        total += members[span].T.tocsr() @ (graph[span] @ members)
    return total


def membership_matrix(labels: np.ndarray, k: int) -> csr_array:
    """Shape (n, k), with a 1 in each row."""
    n = len(labels)
    places = np.arange(n + 1, dtype=np.int32)
    return csr_array((np.ones(n, np.float32), labels.astype(np.int32), places), (n, k))


def without_gaps(labels: np.ndarray) -> np.ndarray:
    """Numbered from 0, in the same order."""
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
