"""The dendrogram."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from gpuclust.data.labels import NOISE
from gpuclust.data.merges import as_merges
from gpuclust.plot.canvas import (
    NEUTRAL,
    NOISE_GREY,
    PALETTE,
    axes_or_new,
    literal,
    on_host,
    rank_labels,
)

_MIXED = -2  # the owner of a branch with rows of several clusters
_MOST_TICKS = 64
_MOST_NAMED_ROWS = 200  # for which a new figure is widened
NAME_PITCH = 6.5  # points from one name to the next, below which they cannot be read
_LONGEST_NAME = 28


class Branches(NamedTuple):
    """Nodes are numbered as in a linkage matrix: the rows, then one for each merge."""

    children: list[list[int]]  # by merge
    heights: np.ndarray  # by merge, levelled so that they never fall
    owners: list[int]  # by node: the rank of its cluster, NOISE or _MIXED

    @classmethod
    def of(cls, Z: np.ndarray, clusters: np.ndarray) -> "Branches":
        children = Z[:, :2].astype(int).tolist()
        owners = clusters.tolist()
        for left, right in children:
            owners.append(owners[left] if owners[left] == owners[right] else _MIXED)
        return cls(children, np.maximum.accumulate(Z[:, 2]), owners)

    def leaves(self, most: int) -> list[int]:
        """From left to right, the nodes that the last `most - 1` merges join."""
        n = len(self.children) + 1
        leaves = []
        stack = [2 * n - 2]
        while stack:
            node = stack.pop()
            if node < n + max(n - most, 0):
                leaves.append(node)
            else:
                stack.extend(reversed(self.children[node - n]))
        return leaves

    def elbows(self, places: dict[int, float]) -> tuple[np.ndarray, list[Any]]:
        """Given the leaves' places: two lines from each node to its parent, and their colours."""
        n = len(self.children) + 1
        corners = {leaf: (x, 0.0) for leaf, x in places.items()}
        lines = []
        colours = []
        for merge in range(n - len(places), n - 1):
            left, right = self.children[merge]
            middle = (corners[left][0] + corners[right][0]) / 2
            top = self.heights[merge]
            corners[n + merge] = (middle, top)
            for child in (left, right):
                x, y = corners[child]
                lines += [[(x, y), (x, top)], [(x, top), (middle, top)]]
                colours += [colour_of(self.owners[child]), colour_of(self.owners[n + merge])]
        return np.array(lines), colours


def dendrogram(
    Z: Any,
    labels: Any = None,
    *,
    names: Any = None,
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
    names : array-like of shape (n,), or a data frame, optional
        What to write under each row, in place of its number. A frame gives its index.
    height : float, optional
        Where to draw the cut; by default midway between the merges that it separates.
    max_leaves : int, optional
        The most leaves to draw; by default twice the number of clusters, within 50 to 400, or
        all the rows if their `names` fit.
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
    distinct, clusters = rank_labels(labels, n)
    k = len(distinct)
    names = None if names is None else as_names(names, n)
    if max_leaves is not None and max_leaves < 2:
        raise ValueError(f"max_leaves must be at least 2, not {max_leaves}")
    is_new = ax is None
    ax = axes_or_new(ax)
    if is_new and names is not None and min(n, max_leaves or n) <= _MOST_NAMED_ROWS:
        figure: Any = ax.figure
        figure.set_figwidth(max(figure.get_figwidth(), min(n, max_leaves or n) / 8))
    room = 72 * ax.bbox.width / ax.figure.dpi  # points
    if max_leaves is None:
        all_fit = names is not None and n * NAME_PITCH <= room
        max_leaves = n if all_fit else int(np.clip(2 * k, 50, 400))

    branches = Branches.of(Z, clusters)
    (_, heights, owners) = branches
    leaves = branches.leaves(max_leaves)
    _draw_branches(ax, branches, leaves)
    _mark_leaves(ax, leaves, Z, names, room / len(leaves))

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


def as_names(names: Any, n: int) -> np.ndarray:
    """One object for each of n rows. The levels of a frame's index stay together, as a tuple."""
    names = names.index if hasattr(names, "columns") and hasattr(names, "index") else names
    names = names.to_pandas() if hasattr(names, "to_pandas") else names
    if isinstance(names, str) or not isinstance(names, Collection) or len(names) != n:
        raise ValueError(f"names must have one entry for each of {n} rows")
    return np.fromiter(names, object, n)


def name_text(name: Any) -> str:
    return literal(" ".join(map(str, name)) if isinstance(name, tuple) else name, _LONGEST_NAME)


def _draw_branches(ax: Axes, branches: Branches, leaves: list[int]) -> None:
    elbows, colours = branches.elbows({leaf: x for x, leaf in enumerate(leaves)})
    width = 1.4 if len(leaves) <= 100 else 0.7
    ax.add_collection(LineCollection([*elbows], colors=colours, linewidths=width, capstyle="round"))
    # Dots keep the colours in view where the branches have no height.
    dots = [colour_of(branches.owners[leaf]) for leaf in leaves]
    ax.scatter(range(len(leaves)), np.zeros(len(leaves)), s=5 * width**2, color=dots, zorder=3)


def colour_of(owner: int) -> Any:
    return {_MIXED: NEUTRAL, NOISE: NOISE_GREY}.get(owner, PALETTE[owner % len(PALETTE)])


def _mark_leaves(
    ax: Axes, leaves: list[int], Z: np.ndarray, names: np.ndarray | None, pitch: float
) -> None:
    """`pitch` is the points from one leaf to the next."""
    n = len(Z) + 1
    is_whole = len(leaves) == n
    sizes = [f"{1 if leaf < n else int(Z[leaf - n, 3]):,}" for leaf in leaves]
    if len(leaves) > _MOST_TICKS and (names is None or pitch < NAME_PITCH):
        marks = []
        meaning = "row" if is_whole else "branches"
    elif names is None:
        marks = [str(leaf) for leaf in leaves] if is_whole else sizes
        meaning = "row" if is_whole else "rows in each branch"
    else:
        marks = [
            name_text(names[leaf]) if leaf < n else f"({size})"
            for leaf, size in zip(leaves, sizes, strict=True)
        ]
        meaning = "" if is_whole else "a row's name, or in brackets the rows in a branch"
    if not is_whole:
        meaning += f" (the last {len(leaves) - 1:,} of {n - 1:,} merges)"
    ax.set_xticks(range(len(marks)), marks, rotation=90, fontsize=7)
    ax.tick_params(axis="x", length=0)
    ax.set_xlabel(meaning)
