"""The clustermap: a table's cells as colours, in the order of a tree on each side."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from gpuclust.data.arrays import as_source
from gpuclust.data.merges import as_merges
from gpuclust.ops.transfer import to_numpy
from gpuclust.plot.canvas import NEUTRAL, NOISE_GREY, on_host, rank_labels
from gpuclust.plot.tree import NAME_PITCH, Branches, as_names, colour_of, name_text

_MOST_LEAVES = 300  # more could not be told apart
_TREE_SHARE = 0.16  # of the cells' width or height
_CLIPPED = 1  # percent of the cells at each end, so that a few wild ones do not pale the rest


class Clustermap(NamedTuple):
    figure: Figure
    ax: Axes  # of the cells
    row_tree: np.ndarray
    column_tree: np.ndarray
    row_order: np.ndarray  # from top to bottom
    column_order: np.ndarray  # from left to right


def clustermap(
    X: Any,
    labels: Any = None,
    *,
    method: str = "average",
    metric: Any = "euclidean",
    metric_params: dict[str, Any] | None = None,
    scale: str | None = None,
    row_tree: Any = None,
    column_tree: Any = None,
    device: str = "auto",
    figure: Figure | None = None,
) -> Clustermap:
    """Draw a table of numbers as a heat map, with a tree of its rows and one of its columns.

    Parameters
    ----------
    X : array or data frame of shape (n, d)
        A frame's index and columns are written beside the cells, if they fit. Blanks are grey.
    labels : array-like of shape (n,), optional
        Each row's cluster, which colours the branches and a strip beside the rows.
    method, metric, metric_params, device
        For `linkage`, on both sides.
    scale : {None, "columns", "rows"}
        Standardise each column, or each row, before the trees are built and the cells are drawn.
    row_tree, column_tree : array-like, optional
        A linkage matrix to use for that side.
    figure : matplotlib.figure.Figure, optional
        An empty figure to draw in; a new one by default.

    Returns
    -------
    A named tuple of `figure`, the cells' `ax`, `row_tree`, `column_tree`, and the positions in X
    of what is drawn: `row_order` from the top, and `column_order` from the left.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from gpuclust.plot import clustermap
    >>> clustermap([[0, 9, 1], [8, 0, 9], [1, 9, 1]], figure=Figure()).row_order
    array([1, 0, 2])
    """
    from gpuclust.hierarchy.linkage import linkage  # which loads Numba

    source = as_source(X, "X")
    source.require_rows(2)
    (n, d) = source.shape
    if d < 2:
        raise ValueError("X has one column, which makes no tree; use dendrogram for its rows")
    cells = _scaled(to_numpy(source.array), scale)
    clusters = rank_labels(labels, n)[1]
    settings = {"method": method, "metric": metric, "device": device, **(metric_params or {})}
    if row_tree is None:
        row_tree = linkage(cells, **settings)
    row_tree = _as_tree(row_tree, "row", n)
    if column_tree is None:
        try:
            column_tree = linkage(cells.T, **settings)
        except ValueError as error:
            raise ValueError(f"in the tree of the columns, where y is X.T: {error}") from error
    column_tree = _as_tree(column_tree, "column", d)

    figure = _new_figure(n, d) if figure is None else figure
    grid = figure.add_gridspec(
        2, 3, width_ratios=[_TREE_SHARE, 0.02, 1], height_ratios=[_TREE_SHARE, 1]
    )
    ax = figure.add_subplot(grid[1, 2] if labels is not None else grid[1, 1:])
    left = figure.add_subplot(grid[1, 0])
    top = figure.add_subplot(grid[0, 2] if labels is not None else grid[0, 1:])
    rows = _draw_tree(left, row_tree, None if labels is None else clusters, sideways=True)
    columns = _draw_tree(top, column_tree, None, sideways=False)
    _draw_cells(ax, cells[np.ix_(rows, columns)], figure.add_subplot(grid[0, 0]), scale)
    if labels is not None:
        strip = figure.add_subplot(grid[1, 1])
        colours = np.array([colour_of(rank) for rank in range(-1, clusters.max() + 1)])
        strip.imshow(colours[clusters[rows, None] + 1], aspect="auto", interpolation="nearest")
        strip.set_axis_off()

    width, height = 72 * np.array(ax.bbox.size) / figure.dpi
    row_names = as_names(X, n) if hasattr(X, "iloc") else np.arange(n)
    _write_names(ax.yaxis, row_names[rows], height, "rows")
    _write_names(ax.xaxis, as_names(source.columns or range(d), d)[columns], width, "columns")
    ax.tick_params(length=0, labelleft=False, labelright=True)
    ax.tick_params(axis="x", rotation=90)
    ax.yaxis.set_label_position("right")
    return Clustermap(figure, ax, row_tree, column_tree, rows, columns)


def _scaled(cells: np.ndarray, scale: str | None) -> np.ndarray:
    """A constant column or row becomes zeros."""
    if scale not in (None, "columns", "rows"):
        raise ValueError(f'scale must be None, "columns" or "rows", not {scale!r}')
    if np.isinf(cells).any():
        row, column = np.argwhere(np.isinf(cells))[0]
        raise ValueError(f"X contains infinity at row {row}, column {column}")
    if scale is None:
        return cells if cells.dtype.kind == "f" else cells.astype(np.float64)
    frame = pd.DataFrame(cells if scale == "columns" else cells.T, dtype=np.float64)
    frame = frame - frame.min()
    spreads = frame.std()
    scores = ((frame - frame.mean()) / spreads.where(spreads > 0, 1)).to_numpy()
    return scores if scale == "columns" else scores.T


def _as_tree(tree: Any, side: str, count: int) -> np.ndarray:
    tree = on_host(tree, np.float64)
    as_merges(tree)
    if len(tree) != count - 1:
        raise ValueError(f"{side}_tree joins {len(tree) + 1:,} leaves, but X has {count:,} {side}s")
    return tree


def _new_figure(n: int, d: int) -> Figure:
    """Large enough for the names of a hundred rows or columns."""
    from matplotlib import pyplot

    width, height = (np.clip(3 + count / 7, 7, 16) if count <= 100 else 9 for count in (d, n))
    figure = pyplot.figure(figsize=(width, height))
    figure.set_layout_engine("constrained", w_pad=0.02, h_pad=0.02, wspace=0, hspace=0)
    return figure


def _draw_tree(ax: Axes, Z: np.ndarray, clusters: np.ndarray | None, sideways: bool) -> np.ndarray:
    """Returns the order of its rows. A leaf that stands for several is at their middle."""
    n = len(Z) + 1
    branches = Branches.of(Z, np.zeros(n, int) if clusters is None else clusters)
    sizes = [1] * n
    for left, right in branches.children:
        sizes.append(sizes[left] + sizes[right])
    leaves = branches.leaves(_MOST_LEAVES)
    widths = np.array([sizes[leaf] for leaf in leaves])
    middles = np.cumsum(widths) - (widths + 1) / 2
    elbows, colours = branches.elbows(dict(zip(leaves, middles, strict=True)))
    lines = LineCollection(
        [*(elbows[..., ::-1] if sideways else elbows)],
        colors=[NEUTRAL] if clusters is None else colours,
        linewidths=1 if len(leaves) <= 100 else 0.5,
    )
    ax.add_collection(lines)
    reach = 1.03 * branches.heights[-1] or 1.0
    if sideways:
        ax.set(xlim=(reach, 0), ylim=(n - 0.5, -0.5))
    else:
        ax.set(xlim=(-0.5, n - 0.5), ylim=(0, reach))
    ax.set_axis_off()
    return np.array(branches.leaves(n))


def _draw_cells(ax: Axes, cells: np.ndarray, corner: Axes, scale: str | None) -> None:
    """Values on both sides of 0 get two hues, which meet there."""
    known = cells[~np.isnan(cells)].astype(np.float64)
    known = known if len(known) else np.zeros(1)
    low = np.percentile(known, _CLIPPED, method="lower")
    high = np.percentile(known, 100 - _CLIPPED, method="higher")
    if low == high:
        low, high = known.min(), known.max()
    diverges = low < 0 < high
    if diverges:
        high = max(high, -low)
        low = -high
    colours = colormaps["RdBu_r" if diverges else "viridis"].with_extremes(bad=NOISE_GREY)
    image = ax.imshow(cells, colours, vmin=low, vmax=high, aspect="auto", interpolation="nearest")
    ax.spines[:].set_visible(False)

    corner.set_axis_off()
    beyond = int(known.min() < low) + 2 * int(known.max() > high)
    bar = ax.figure.colorbar(
        image,
        cax=corner.inset_axes((0.3, 0.1, 0.13, 0.85)),
        extend=("neither", "min", "max", "both")[beyond],
    )
    bar.ax.tick_params(labelsize=7)
    if scale:
        bar.set_label(f"z-score by {scale[:-1]}", fontsize=7)
        bar.ax.yaxis.set_label_position("left")


def _write_names(axis: Axis, names: np.ndarray, room: float, what: str) -> None:
    """All or none, as a few would seem to name whole bands. `room` is in points."""
    if len(names) * NAME_PITCH > room:
        axis.set_ticks([])
        axis.set_label_text(f"{len(names):,} {what}")
    else:
        size = min(9, 0.9 * room / len(names))
        axis.set_ticks(range(len(names)), list(map(name_text, names)), fontsize=size)
