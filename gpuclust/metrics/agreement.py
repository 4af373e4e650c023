"""Agreement between a clustering and known classes."""

from typing import Any

import numpy as np

from gpuclust.metrics.labels import as_codes


def purity(labels_true: Any, labels_pred: Any) -> float:
    """The share of rows that belong to the commonest class of their cluster.

    Purity is never below the share of the largest class, and is 1 when every row is a cluster of
    its own, so compare it only at equal numbers of clusters.

    Parameters
    ----------
    labels_true : array-like of shape (n,)
        Known classes, of any type. Missing values form one class.
    labels_pred : array-like of shape (n,)
        Clusters, of any type.

    Returns
    -------
    float
        Above 0 and at most 1.

    Examples
    --------
    >>> from gpuclust.metrics import purity
    >>> purity(["a", "a", "b", "b"], [0, 0, 0, 1])
    0.75
    """
    classes = as_codes(labels_true, "labels_true")
    clusters = as_codes(labels_pred, "labels_pred")
    if len(classes) != len(clusters):
        raise ValueError(f"labels_true has {len(classes)} rows but labels_pred {len(clusters)}")
    owners, counts = _overlaps(classes, clusters)
    commonest = np.zeros(clusters.max() + 1, dtype=np.int64)
    np.maximum.at(commonest, owners, counts)
    return float(commonest.sum() / len(classes))


def adjusted_rand(first: Any, second: Any) -> float:
    """Hubert and Arabie's index (1985). scikit-learn's checks take longer than a small fit."""
    first = as_codes(first, "first")
    second = as_codes(second, "second")
    sizes = _overlaps(first, second)[1], np.bincount(first), np.bincount(second), len(first)
    # Pairs of rows that are together, as Python's integers, whose products do not overflow.
    in_both, in_first, in_second, total = (int(np.sum(m * (m - 1))) // 2 for m in sizes)
    most = (in_first + in_second) * total - 2 * in_first * in_second
    return 2 * (in_both * total - in_first * in_second) / most if most else 1.0


def _overlaps(classes: np.ndarray, clusters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cluster and the size of each filled cell of a contingency table, which can be n x n."""
    n_classes = classes.max() + 1
    cells, counts = np.unique(clusters * n_classes + classes, return_counts=True)
    return cells // n_classes, counts
