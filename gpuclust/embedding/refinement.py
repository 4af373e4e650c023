"""Move rows across the borders of the chosen clusters, which whole micro-clusters draw roughly."""

import numpy as np
from scipy.sparse import csr_array

from gpuclust.distances.lazy import LazyRows, squared_distances
from gpuclust.embedding.communities import contracted, membership_matrix
from gpuclust.embedding.microclusters import (
    Microclusters,
    kept_means,
    microclusters_around,
    unit_rows,
)
from gpuclust.ops.plan import spans

# Of the centres, in each round. All of a row's links outweigh e^(1 / pull) in squared distance.
_PULLS = (2, 2, 3, 3)
_SLACK = 0.004  # of modularity
_SHRINKAGE = 0.5  # of the new prototypes towards their cluster's centre, which smooths its border
_LEAST_PIECE = 3  # rows that leave a micro-cluster together, and get a prototype of their own
_BLOCK_CELLS = 1 << 20


def refined(
    rows: LazyRows, graph: csr_array, micro: Microclusters, clusters: np.ndarray, spherical: bool
) -> tuple[Microclusters, np.ndarray] | None:
    """New micro-clusters and the cluster of each; None if the old ones are best left alone.

    A round is kept only if it leaves the modularity about as high as it was at first. That
    protects clusters which are far from round.
    """
    k = int(clusters.max()) + 1
    labels = first = clusters[micro.labels]
    least = _modularity(graph, labels) - _SLACK
    sums = np.zeros((k, rows.width))
    np.add.at(sums, clusters, micro.means * micro.sizes[:, None])
    for pull in _PULLS:
        centres = (sums / np.bincount(labels)[:, None]).astype(micro.means.dtype)
        moved = _moved(rows, graph, labels, unit_rows(centres) if spherical else centres, pull)
        if np.array_equal(moved, labels) or _modularity(graph, moved) < least:
            break
        movers = np.flatnonzero(moved != labels)
        for span in spans(len(movers), _BLOCK_CELLS // rows.width):
            some = movers[span]
            changes = membership_matrix(moved[some], k) - membership_matrix(labels[some], k)
            sums += changes.T @ rows.on_host(some).astype(np.float64)
        labels = moved
    if labels is first:
        return None

    pieces, members, sizes = np.unique(
        micro.labels * np.int64(k) + labels, return_inverse=True, return_counts=True
    )
    kept = (sizes >= max(_LEAST_PIECE, micro.sizes.mean() / 5)) | (
        pieces % k == clusters[pieces // k]
    )
    owners = pieces[kept] % k
    means = kept_means(rows, members, kept)
    means += _SHRINKAGE * ((sums / np.bincount(labels)[:, None])[owners] - means)
    new, used = microclusters_around(means, rows, spherical)
    return (new, owners[used]) if len(np.unique(owners[used])) == k else None


def _moved(
    rows: LazyRows, graph: csr_array, labels: np.ndarray, centres: np.ndarray, pull: float
) -> np.ndarray:
    """Each row with links to other clusters weighs its links against its distances to the centres.

    The rows of a cluster that they would all leave stay.
    """
    k = len(centres)
    members = membership_matrix(labels, k)
    moved = labels.copy()
    for span in spans(len(rows), _BLOCK_CELLS // max(k, rows.width)):
        links = graph[span] @ members
        is_astray = links.indices[links.indptr[:-1]] != labels[span]
        border = np.flatnonzero(is_astray | (np.diff(links.indptr) > 1))
        if len(border):
            shares = links[border].toarray()
            shares /= shares.sum(axis=1, keepdims=True)
            squares = squared_distances(rows.floats(span.start + border), centres, rows.ops)
            with np.errstate(divide="ignore"):
                moved[span.start + border] = (pull * np.log(squares) - shares).argmin(axis=1)
    while not (sizes := np.bincount(moved, minlength=k)).all():
        moved = np.where(sizes[labels] == 0, labels, moved)
    return moved


def _modularity(graph: csr_array, labels: np.ndarray) -> float:
    links = contracted(graph, labels).astype(np.float64)
    volumes = links.sum(axis=1)
    return float(links.trace() / volumes.sum() - np.square(volumes / volumes.sum()).sum())
