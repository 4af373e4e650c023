"""SciPy's functions that are named after a linkage."""

from typing import Any

import numpy as np

from gpuclust.hierarchy.linkage import linkage


def single(y: Any) -> np.ndarray:
    """`linkage(y, "single")`, which merges by the distance of two clusters' closest rows.

    Examples
    --------
    >>> single([[0], [2], [6]])[:, 2]
    array([2., 4.])
    """
    return linkage(y, "single")


def complete(y: Any) -> np.ndarray:
    """`linkage(y, "complete")`, which merges by the distance of two clusters' furthest rows.

    Examples
    --------
    >>> complete([[0], [2], [6]])[:, 2]
    array([2., 6.])
    """
    return linkage(y, "complete")


def average(y: Any) -> np.ndarray:
    """`linkage(y, "average")`, which merges by the mean distance between two clusters' rows.

    Examples
    --------
    >>> average([[0], [2], [6]])[:, 2]
    array([2., 5.])
    """
    return linkage(y, "average")


def weighted(y: Any) -> np.ndarray:
    """`linkage(y, "weighted")`, which merges by the mean distance from a cluster's two parts.

    Examples
    --------
    >>> weighted([[0], [2], [6]])[:, 2]
    array([2., 5.])
    """
    return linkage(y, "weighted")


def centroid(y: Any) -> np.ndarray:
    """`linkage(y, "centroid")`, which merges by the distance of two clusters' means.

    Examples
    --------
    >>> centroid([[0], [2], [6]])[:, 2]
    array([2., 5.])
    """
    return linkage(y, "centroid")


def median(y: Any) -> np.ndarray:
    """`linkage(y, "median")`, which merges by the distance of the midpoints of their parts.

    Examples
    --------
    >>> median([[0], [2], [6]])[:, 2]
    array([2., 5.])
    """
    return linkage(y, "median")


def ward(y: Any) -> np.ndarray:
    """`linkage(y, "ward")`, which merges by the rise in the sum of squares.

    Examples
    --------
    >>> ward([[0], [2], [6]])[:, 2]
    array([2.        , 5.77350269])
    """
    return linkage(y, "ward")
