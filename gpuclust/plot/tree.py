"""The dendrogram."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from gpuclust.data.labels import NOISE
from gpuclust.data.merges import as_merges
from gpuclust.plot.canvas import NEUTRAL, NOISE_GREY, PALETTE, axes_or_new, on_host, rank_labels

_MIXED = -2  # the owner of a branch with rows of several clusters
_MOST_TICKS = 64


def dendrogram(
    Z: Any,
    labels: Any = None,
    *,
    height: float | None = None,
    max_leaves: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a tree of merges, with its cut.

    A large tree shows its last merges; a leaf is then a group of rows, marked with its size. A
    merge lower than an earlier one, as centroid and median linkage make, is drawn level with that
    one, so that branches do not cross and every cut is a straight line.

    Parameters
    ----------
    Z : array-like of shape (n - 1, 4)
        A linkage matrix in SciPy's format.
    labels : array-like of shape (n,), optional
        Each row's cluster (not, as in SciPy, its name). Branches take the colours that `scatter`
        gives these labels. If they are a cut of the tree, the cut is drawn.
    height : float, optional
        Where to draw the cut; by default midway between the merges that it separates.
    max_leaves : int, optional
        The most leaves to draw; by default twice the number of clusters, within 50 to 400.
    ax : matplotlib.axes.Axes, optional
        Where to draw; a new figure by default.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from gpuclust.plot import dendrogram
    >>> Z = [[0, 1, 1.0, 2], [2, 3, 5.0, 3]]
    >>> ax = dendrogram(Z, [0, 0, 1], ax=Figure().subplots())
    >>> ax.get_legend().get_texts()[0].get_text()
    'cut at 3: 2 clusters'
    """
    as_merges(Z := on_host(Z, np.float64))
    if not np.isfinite(Z[:, 3]).all():
        raise ValueError("the sizes in the last column of Z must be finite")
    n = len(Z) + 1
    names, clusters = rank_labels(labels, n)
    k = len(names)
    if max_leaves is None:
        max_leaves = int(np.clip(2 * k, 50, 400))
    if max_leaves < 2:
        raise ValueError(f"max_leaves must be at least 2, not {max_leaves}")
    ax = axes_or_new(ax)

    # Nodes are numbered as in Z: the rows, then one for each merge.
    children = Z[:, :2].astype(int).tolist()
    heights = np.maximum.accumulate(Z[:, 2])
    owners = clusters.tolist()
    for left, right in children:
        owners.append(owners[left] if owners[left] == owners[right] else _MIXED)
    first_shown = max(n - max_leaves, 0)
    leaves = _leaves_in_order(children, first_shown)
    _draw_branches(ax, children, heights, owners, leaves)
    _mark_leaves(ax, leaves, Z)

    is_cut = labels is not None and min(owners[: 2 * n - k]) >= 0
    if height is None and is_cut and k > 1:
        height = (heights[n - k] + (heights[n - k - 1] if k < n else 0)) / 2
    if height is not None:
        name = f"cut at {height:.4g}" + (f": {k:,} cluster{'s' * (k > 1)}" if is_cut else "")
        line = ax.axhline(height, color="black", linestyle="--", linewidth=1, label=name)
        ax.legend(handles=[line], loc="lower right", bbox_to_anchor=(1, 0.97), frameon=False)

    top = max(heights[-1], height or 0) or 1.0
    ax.set_xlim(-1, len(leaves))
    ax.set_ylim(-0.01 * top, 1.06 * top)
    levelled = not np.allclose(heights, Z[:, 2], rtol=1e-6, atol=0)
    ax.set_ylabel("merge height" + (" (inversions levelled)" if levelled else ""))
    ax.spines[["top", "right", "bottom"]].set_visible(False)
    return ax


def _leaves_in_order(children: list[list[int]], first_shown: int) -> list[int]:
    """From left to right, the nodes that exist before merge `first_shown`."""
    n = len(children) + 1
    leaves = []
    stack = [2 * n - 2]
    while stack:
        node = stack.pop()
        if node < n + first_shown:
            leaves.append(node)
        else:
            stack.extend(reversed(children[node - n]))
    return leaves


def _draw_branches(
    ax: Axes, children: list[list[int]], heights: np.ndarray, owners: list[int], leaves: list[int]
) -> None:
    """One elbow from each node up to its parent, in the colour of the node's cluster."""
    n = len(children) + 1
    places = {leaf: (float(x), 0.0) for x, leaf in enumerate(leaves)}
    elbows, colours = [], []
    for merge in range(n - len(leaves), n - 1):
        left, right = children[merge]
        middle = (places[left][0] + places[right][0]) / 2
        top = heights[merge]
        places[n + merge] = (middle, top)
        for child in (left, right):
            x, y = places[child]
            elbows += [[(x, y), (x, top)], [(x, top), (middle, top)]]
            colours += [_colour(owners[child]), _colour(owners[n + merge])]
    width = 1.4 if len(leaves) <= 100 else 0.7
    ax.add_collection(LineCollection(elbows, colors=colours, linewidths=width, capstyle="round"))
    # Dots keep the colours in view where the branches have no height.
    dots = [_colour(owners[leaf]) for leaf in leaves]
    ax.scatter(range(len(leaves)), np.zeros(len(leaves)), s=5 * width**2, color=dots, zorder=3)


def _colour(owner: int) -> Any:
    return {_MIXED: NEUTRAL, NOISE: NOISE_GREY}.get(owner, PALETTE[owner % len(PALETTE)])


def _mark_leaves(ax: Axes, leaves: list[int], Z: np.ndarray) -> None:
    n = len(Z) + 1
    if len(leaves) == n:
        marks = [str(leaf) for leaf in leaves]
        meaning = "row"
    else:
        marks = [f"{1 if leaf < n else int(Z[leaf - n, 3]):,}" for leaf in leaves]
        meaning = f"rows in each branch (the last {len(leaves) - 1:,} of {n - 1:,} merges)"
    if len(leaves) > _MOST_TICKS:
        marks = []
        meaning = meaning.replace("rows in each branch", "branches")
    ax.set_xticks(range(len(marks)), marks, rotation=90, fontsize=7)
    ax.tick_params(axis="x", length=0)
    ax.set_xlabel(meaning)
