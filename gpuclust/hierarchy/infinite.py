"""Linkage of given distances of which some are infinite, to say that two rows must never join.

The kernels see a huge finite stand-in, so that whatever mixes with it comes last.
"""

import math

import numpy as np

from gpuclust.hierarchy.routes import tree_of_distances
from gpuclust.hierarchy.tree import labels_after
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Array, Method
from gpuclust.progress import Advance


def tree_with_infinities(
    distances: Array, n: int, method: Method, ops: Ops, advance: Advance
) -> np.ndarray:
    xp = ops.xp
    never = xp.isinf(distances)
    scaled = xp.astype(distances, xp.float64)
    scaled[never] = 0
    unit = math.ldexp(0.5, math.frexp(float(ops.download(xp.max(scaled))[0]))[1])
    scaled /= unit  # exact, and below 2
    stand_in = 2.0 ** (400 if method.geometric else 900)  # the first kind is squared
    scaled[never] = stand_in
    tree = tree_of_distances(scaled, n, stand_in, method, ops, advance)

    # No finite height is above Ward's bound, the largest distance times the root of n.
    infinite = np.maximum.accumulate(tree[:, 2] > 2 * n)
    tree[infinite, 2] = np.inf
    tree[:, 2] *= unit
    if method in (Method.WEIGHTED, Method.MEDIAN):
        labels = labels_after(tree[:, :2].astype(np.intp), int(np.sum(~infinite)))
        _require_apart(ops.download(never)[0], labels, method)
    return tree


def _require_apart(never: np.ndarray, labels: np.ndarray, method: Method) -> None:
    """These linkages halve the stand-in at each level of the tree, so that it can fade away."""
    n = len(labels)
    start = 0
    for i in range(n - 1):
        later = never[i, i + 1 :] if never.ndim == 2 else never[start : start + n - 1 - i]
        start += len(later)
        if (labels[i + 1 :][later] == labels[i]).any():
            raise ValueError(
                f"the tree is too deep for {method.name.lower()} linkage to keep the infinite "
                f"distances of row {i}; average and complete linkage can"
            )
