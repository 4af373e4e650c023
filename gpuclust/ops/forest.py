"""Union-find, which is sequential by nature and runs on the host for every back end."""

import numpy as np

from gpuclust.kernels.cpu import forest
from gpuclust.ops.records import Merges


def join(roots: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Add edges to a forest given by each row's root; return which of them closed no cycle."""
    joined = np.empty(len(first), bool)
    forest.join(roots, first, second, joined)
    return joined


def raised_to_children(merges: Merges) -> Merges:
    """The merges of a whole tree, with none below its children, as rounding can leave them."""
    heights = merges.heights.astype(np.float64)
    forest.raise_to_children(merges.keep, merges.drop, heights, np.zeros(len(heights) + 1))
    return merges._replace(heights=heights)


def linkage_matrix(first: np.ndarray, second: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """SciPy's Z for merges in their final order, each given by any one row of either side."""
    tree = np.empty((len(heights), 4))
    tree[:, 2] = heights
    forest.number_clusters(first, second, np.arange(2 * len(heights) + 1), tree)
    return tree
