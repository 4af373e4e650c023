"""Flat clusters from a linkage matrix."""

from numbers import Real
from typing import Any

import numpy as np

from gpuclust.data.arguments import as_cluster_count
from gpuclust.data.memory import require_memory
from gpuclust.data.merges import as_merges
from gpuclust.data.warning import warn_caller
from gpuclust.ops.host import free_host_memory

_TIE = 1e-12  # heights that differ by less than this share are equal but for rounding


class TieWarning(UserWarning):
    """A cut makes some merges of one height, and not others."""


def cut_tree(Z: Any, n_clusters: Any = None, height: Any = None) -> np.ndarray:
    """Label each observation by its cluster after the first merges of a hierarchy.

    Parameters
    ----------
    Z : array of shape (n - 1, 4)
        A linkage matrix.
    n_clusters : int, or a sequence of them
        Make the first n - n_clusters merges, which gives exactly that many clusters even where
        heights tie or fall. A cut between equal heights brings a warning.
    height : float, or a sequence of them
        Instead, stop before the first merge at or above this height. With neither argument, every
        cut is made, from n clusters down to one.

    Returns
    -------
    NumPy array of shape (n,) for one number, and otherwise (n, cuts)
        Clusters are numbered from 0, in the order of their first observations.

    Examples
    --------
    >>> cut_tree([[0, 1, 1.0, 2], [2, 3, 4.5, 3]], n_clusters=2)
    array([0, 0, 1])
    >>> cut_tree([[0, 1, 1.0, 2], [2, 3, 4.5, 3]], height=[0.5, 2])
    array([[0, 0],
           [1, 0],
           [2, 1]])
    """
    children, heights = as_merges(Z, infinite=True)
    n = len(heights) + 1
    if n_clusters is None and height is None:
        counts = list(range(n))
    elif height is None and _is_several(n_clusters):
        counts = [_merges_made(heights, k, None) for k in n_clusters]
    elif n_clusters is None and _is_several(height):
        counts = [_merges_made(heights, None, one) for one in height]
    else:
        return labels_after(children, _merges_made(heights, n_clusters, height))

    what = f"Making {len(counts):,} cuts of {n:,} rows"
    require_memory(8 * n * len(counts), free_host_memory(), what, "Ask for fewer.")
    cuts = np.empty((len(counts), n), np.intp)
    for labels, count in zip(cuts, counts, strict=True):
        labels[:] = labels_after(children, count)
    return cuts.T


def _is_several(cuts: Any) -> bool:
    return np.iterable(cuts) and not isinstance(cuts, str)


def _merges_made(heights: np.ndarray, n_clusters: Any, height: Any) -> int:
    n = len(heights) + 1
    check_cut(n, n_clusters, height, "height")
    if n_clusters is None:
        return int(np.argmax(np.append(heights >= height, True)))
    warn_if_tied(heights, int(n_clusters))
    return n - int(n_clusters)


def labels_after(children: np.ndarray, count: int) -> np.ndarray:
    """The clusters that the first `count` merges leave."""
    n = len(children) + 1
    roots = np.arange(n + count)
    roots[children[:count]] = np.arange(n, n + count)[:, None]
    for _ in range(count.bit_length()):  # each pass doubles the reach, so depth costs little
        roots = roots[roots]
    _, firsts, labels = np.unique(roots[:n], return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[labels]


def tie_at(heights: np.ndarray, k: int) -> range:
    """The run of equally high merges that a cut into k clusters divides, or an empty one."""
    count = len(heights) + 1 - k
    if not 0 < count < len(heights):
        return range(0)
    others = np.flatnonzero(~np.isclose(heights, heights[count], rtol=_TIE, atol=0))
    start = others[others < count].max(initial=-1) + 1
    stop = others[others > count].min(initial=len(heights))
    return range(start, stop) if start < count else range(0)


def warn_if_tied(heights: np.ndarray, k: int) -> None:
    tie = tie_at(heights, k)
    n = len(heights) + 1
    if tie and np.isinf(heights[tie.start]):
        warn_caller(
            f"the cut into {k:,} clusters falls inside a tie: infinite or unknown distances keep "
            f"{n - tie.start:,} clusters apart, and which of those are joined is arbitrary",
            TieWarning,
        )
    elif tie:
        warn_caller(
            f"the cut into {k:,} clusters falls inside a tie of {len(tie):,} merges at the height "
            f"{heights[tie.start]:.6g}, so the order of the rows can change them; the nearest cuts "
            f"outside it give {n - tie.stop:,} and {n - tie.start:,} clusters",
            TieWarning,
        )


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
