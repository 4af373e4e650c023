"""The check of a linkage matrix."""

from typing import Any

import numpy as np


def as_merges(Z: Any, infinite: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The two children and the height of each merge, which is finite by default."""
    tree = np.asarray(Z, dtype=np.float64)
    if tree.ndim != 2 or tree.shape[1] != 4 or not len(tree):
        raise ValueError(f"Z must be a linkage matrix of shape (n - 1, 4), not {tree.shape}")
    pairs = tree[:, :2]
    heights = tree[:, 2]
    n = len(tree) + 1
    exists = (pairs >= 0) & (pairs < np.arange(n, 2 * n - 1)[:, None]) & (pairs == np.floor(pairs))
    if not exists.all():
        row = np.argmin(exists.all(axis=1))
        raise ValueError(f"row {row} of Z must name each cluster after it was formed")
    if not (sound := (infinite | np.isfinite(heights)) & (heights >= 0)).all():
        raise ValueError(f"row {np.argmin(sound)} of Z has the height {heights[np.argmin(sound)]}")
    children = pairs.astype(np.intp)
    if (uses := np.bincount(children.ravel())).max() > 1:
        raise ValueError(
            f"Z must merge each cluster once, but has cluster {np.argmax(uses)} more than once"
        )
    return children, heights
