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
    classes, clusters = as_codes(labels_true, "labels_true"), as_codes(labels_pred, "labels_pred")
    if len(classes) != len(clusters):
        raise ValueError(f"labels_true has {len(classes)} rows but labels_pred {len(clusters)}")
    # Only the pairs that occur are counted: the whole contingency table can be n x n.
    n_classes = classes.max() + 1
    pairs, counts = np.unique(clusters * n_classes + classes, return_counts=True)
    commonest = np.zeros(clusters.max() + 1, dtype=np.int64)
    np.maximum.at(commonest, pairs // n_classes, counts)
    return float(commonest.sum() / len(classes))
