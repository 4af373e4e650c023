"""Scores of a whole hierarchy, from its linkage matrix."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuclust.data.merges import as_merges
from gpuclust.distances.metric import keyword_params
from gpuclust.distances.objects import is_object_metric
from gpuclust.distances.scaling import safe_scale
from gpuclust.distances.space import Space
from gpuclust.metrics.scoring import open_space
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Array


def agglomerative_coefficient(Z: Any) -> float:
    """The mean, over rows, of 1 - (the height of its first merge) / (the greatest height).

    Near 1, rows join their clusters long before the clusters join each other. It grows with the
    number of rows, so compare it only between trees of one size. It is 0 if all heights are.

    Parameters
    ----------
    Z : array of shape (n - 1, 4)
        A linkage matrix.

    Examples
    --------
    >>> agglomerative_coefficient([[0, 1, 1.0, 2], [2, 3, 4.0, 3]])
    0.5
    """
    children, heights = as_merges(Z)
    leaves = np.sum(children <= len(heights), axis=1)
    top = heights.max()
    return float(np.average(1 - heights / top, weights=leaves)) if top else 0.0


def divisive_coefficient(Z: Any) -> float:
    """The mean, over rows, of 1 - (the diameter of its last cluster) / (that of all rows).

    DIANA's heights are those diameters, so this is `agglomerative_coefficient` of its tree.

    Parameters
    ----------
    Z : array of shape (n - 1, 4)
        The `linkage_matrix_` of a `DivisiveClustering` that was split down to single rows.

    Examples
    --------
    >>> divisive_coefficient([[0, 1, 1.0, 2], [2, 3, 4.0, 3]])
    0.5
    """
    return agglomerative_coefficient(Z)


def cophenetic_correlation(
    Z: Any,
    X: Any,
    *,
    metric: Any = "euclidean",
    p: float | None = None,
    w: Any = None,
    categorical: Any = None,
    ordinal: Any = None,
    asymmetric: Any = None,
    device: str = "auto",
    **metric_params: Any,
) -> float:
    """Pearson's correlation, over all pairs of rows, of their distance and the height they join at.

    Near 1, the tree is a faithful picture of the distances. Neither matrix is held.

    Parameters
    ----------
    Z : array of shape (n - 1, 4)
        A linkage matrix.
    X, metric, p, w, categorical, ordinal, asymmetric, device, **metric_params
        What the tree was built from, as for `linkage`.

    Returns
    -------
    float
        NaN if all distances are equal, or all heights.

    Examples
    --------
    >>> round(cophenetic_correlation([[0, 1, 1.0, 2], [2, 3, 4.5, 3]], [[0], [1], [5]]), 4)
    0.9707
    """
    children, heights = as_merges(Z)
    order, joins, pairs = _lay_out(children)
    if not is_object_metric(metric) and _is_flat(X):
        metric = "precomputed"
    params = keyword_params(
        p=p, w=w, categorical=categorical, ordinal=ordinal, asymmetric=asymmetric, **metric_params
    )
    with open_space(X, metric, params, device, 0.5) as space:
        if space.n != len(order):
            raise ValueError(f"Z is a tree of {len(order)} rows, but X has {space.n}")
        if heights.min() == heights.max():
            return math.nan
        heights = heights * safe_scale(heights.max())
        heights -= np.average(heights, weights=pairs)
        xp = space.ops.xp
        sums = []
        shift = None
        for distances, joined in _pairs(space, order, joins, heights):
            shift = distances[0] if shift is None else shift  # so that the squares do not cancel
            gaps = distances - shift
            sums.append(xp.stack([xp.sum(part) for part in (gaps, gaps * gaps, gaps * joined)]))
        total, squares, products = space.ops.download(xp.stack(sums))[0].sum(axis=0)
    variation = squares - total * total / pairs.sum()
    if variation <= 0:
        return math.nan
    return float(np.clip(products / math.sqrt(variation * (pairs @ heights**2)), -1, 1))


def _is_flat(X: Any) -> bool:
    """Condensed distances, as `linkage` takes them."""
    return len(X.shape if hasattr(X, "shape") else np.shape(X)) == 1


def _pairs(
    space: Space, order: np.ndarray, joins: np.ndarray, heights: np.ndarray
) -> Iterator[tuple[Array, Array]]:
    """Flat float64 blocks of distances and of heights, which hold each pair of leaves once.

    Two leaves meet in the latest of the merges that lie between them in the dendrogram.
    """
    ops = space.ops
    xp = space.ops.xp
    n = space.n
    side = _side(space.ops)

    def flat(block: Array) -> Array:
        return xp.astype(xp.reshape(block, (-1,)), xp.float64, copy=False)

    for start in range(0, n - 1, side):
        stop = min(start + side, n)
        rows = space.take(order[start:stop])
        inner = joins[start : stop - 1]
        i, j = np.triu_indices(len(inner))
        latest = np.maximum.accumulate(np.triu(np.tile(inner, (len(inner), 1))), axis=1)[i, j]
        cells = ops.upload(i * (stop - start) + j + 1)
        yield xp.take(flat(rows.to(rows)), cells), ops.upload(heights[latest])
        if stop == n:
            return
        # From each of these rows up to the next row, and from that one up to each later row.
        left = np.maximum.accumulate(joins[start:stop][::-1])[::-1].copy()
        right = np.maximum.accumulate(joins[stop - 1 :])
        before, low, after, high = map(ops.upload, (left, heights[left], right, heights[right]))
        for first in range(0, n - stop, 2 * side):
            span = slice(first, min(first + 2 * side, n - stop))
            joined = xp.where(before[:, None] > after[span], low[:, None], high[span])
            yield flat(rows.to(space.take(order[stop:][span]))), flat(joined)


def _side(ops: Ops) -> int:
    """Of blocks that are small enough to be read several times from the cache."""
    return math.isqrt(ops.block_cells // 64)


def _lay_out(children: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The leaves in a dendrogram's order, the merge between each two, and each merge's pairs."""
    n = len(children) + 1
    merges = children.tolist()
    sizes = [1] * n
    starts = [0] * (2 * n - 1)
    for left, right in merges:
        sizes.append(sizes[left] + sizes[right])
    for node, (left, right) in zip(range(2 * n - 2, 0, -1), reversed(merges), strict=False):
        starts[left], starts[right] = starts[node], starts[node] + sizes[left]
    joins = np.argsort(np.take(starts, children[:, 1]))
    return np.argsort(starts[:n]), joins, np.array(sizes, np.float64)[children].prod(axis=1)
