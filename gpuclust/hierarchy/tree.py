"""Flat clusters from a linkage matrix."""

from numbers import Real
from typing import Any

import numpy as np

from gpuclust.data.arguments import as_cluster_count
from gpuclust.data.merges import as_merges


def cut_tree(Z: Any, n_clusters: int | None = None, height: float | None = None) -> np.ndarray:
    """Label each observation by its cluster after the first merges of a hierarchy.

    Parameters
    ----------
    Z : array of shape (n - 1, 4)
        A linkage matrix.
    n_clusters : int
        Make the first n - n_clusters merges, which gives exactly that many clusters even where
        heights tie or fall.
    height : float
        Instead, stop before the first merge at or above this height.

    Returns
    -------
    NumPy array of shape (n,)
        Clusters are numbered from 0, in the order of their first observations.

    Examples
    --------
    >>> cut_tree([[0, 1, 1.0, 2], [2, 3, 4.5, 3]], n_clusters=2)
    array([0, 0, 1])
    """
    children, heights = as_merges(Z)
    n = len(heights) + 1
    check_cut(n, n_clusters, height, "height")
    if n_clusters is not None:
        count = n - int(n_clusters)
    else:
        count = int(np.argmax(np.append(heights >= height, True)))

    roots = np.arange(n + count)
    roots[children[:count]] = np.arange(n, n + count)[:, None]
    for _ in range(count.bit_length()):  # each pass doubles the reach, so depth costs little
        roots = roots[roots]
    _, firsts, labels = np.unique(roots[:n], return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[labels]


def check_cut(n: int, n_clusters: Any, height: Any, height_name: str) -> None:
    """Insist on one valid way to cut a tree of n leaves."""
    if (n_clusters is None) == (height is None):
        raise ValueError(
            f"give exactly one of n_clusters and {height_name}, and None for the other"
        )
    if n_clusters is None:
        if not (isinstance(height, Real) and float(height) >= 0):
            raise ValueError(f"{height_name} must be a number, 0 or more, not {height!r}")
    else:
        as_cluster_count(n_clusters, n)
