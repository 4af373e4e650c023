"""The condensed tree of HDBSCAN, and the distances from which to choose DBSCAN's radius."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

import gpuclust
from gpuclust.data.arguments import as_count
from gpuclust.data.labels import NOISE
from gpuclust.plot.canvas import NEUTRAL, NOISE_GREY, PALETTE, axes_or_new, literal, rank_labels

_MOST_BRANCHES = 300
_MOST_NAMED = 30
_MOST_POINTS = 2000  # of a curve
_STEPS = 100  # of a branch's outline


def condensed_tree(tree: np.ndarray, labels: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw how the dense regions shed rows and split as the distance falls.

    A branch is as wide as its rows. A large tree shows its 300 largest branches.

    Parameters
    ----------
    tree : array of records
        The `condensed_tree_` of a fitted `HDBSCAN`.
    labels : array of shape (n,), optional
        The rows' clusters. A branch that lies within one has its colour, and the others are grey.
    ax : matplotlib.axes.Axes, optional
        Where to draw; a new figure by default.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> model = gpuclust.HDBSCAN(3).fit([[0], [1], [2], [10], [11], [12], [50]])
    >>> ax = condensed_tree(model.condensed_tree_, model.labels_, ax=Figure().subplots())
    >>> sorted(text.get_text() for text in ax.texts)
    ['0', '1']
    """
    if not (isinstance(tree, np.ndarray) and "lambda_val" in (tree.dtype.names or ())):
        raise ValueError("tree must be the condensed_tree_ of a fitted HDBSCAN")
    n = int(tree["parent"].min())
    names, ranks = rank_labels(np.full(n, NOISE) if labels is None else labels, n)
    ranks = _shared_ranks(tree, ranks)
    levels = _drawn_levels(tree["lambda_val"])
    branches = np.flatnonzero(tree["child"] > n)
    branches = branches[np.argsort(-tree["child_size"][branches], kind="stable")][:_MOST_BRANCHES]
    ax = axes_or_new(ax)

    waiting = [(n, 0.0, levels.max() * 1.15, NOISE)]
    while waiting:
        cluster, centre, birth, rank_above = waiting.pop()
        own = np.flatnonzero(tree["parent"] == cluster)
        heights = np.geomspace(birth, levels[own].min(), _STEPS)
        own = own[np.argsort(levels[own])]
        last = np.searchsorted(levels[own], heights, "right").clip(min=1) - 1
        halves = np.cumsum(tree["child_size"][own])[last] / 2
        rank = ranks[cluster]
        colour = NOISE_GREY if rank == NOISE else PALETTE[rank % len(PALETTE)]
        ax.fill_betweenx(heights, centre - halves, centre + halves, color=colour, linewidth=0.5)
        if rank != rank_above and len(names) <= _MOST_NAMED:
            name = ax.text(centre, birth, literal(names[rank]), ha="center", va="top", fontsize=9)
            name.set_path_effects([withStroke(linewidth=2, foreground="white")])
        children = branches[tree["parent"][branches] == cluster]
        sizes = tree["child_size"][children]
        centres = centre + np.cumsum(sizes) - (sizes + sizes.sum()) / 2
        for child, middle in zip(children, centres, strict=True):
            waiting.append((tree["child"][child], middle, levels[child], rank))

    ax.set(yscale="log", xticks=[], xlabel=f"width: rows, of {n:,}")
    ax.set_ylabel("mutual reachability distance")
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(NullFormatter())
    if levels.max() < 1000 * levels.min():
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.spines[["top", "right", "bottom"]].set_visible(False)
    return ax


def _shared_ranks(tree: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """For each row and then each branch, the rank that all its rows have, or else NOISE."""
    n = len(ranks)
    branches = len(tree) + 1 - n
    least = np.append(ranks, np.full(branches, n))
    most = np.append(ranks, np.full(branches, NOISE))
    rows = tree[tree["child"] < n]
    np.minimum.at(least, rows["parent"], ranks[rows["child"]])
    np.maximum.at(most, rows["parent"], ranks[rows["child"]])
    for parent, child, _, _ in np.sort(tree[tree["child"] > n], order="child")[::-1]:
        least[parent] = min(least[parent], least[child])
        most[parent] = max(most[parent], most[child])
    return np.where(least == most, least, NOISE)


def _drawn_levels(lambdas: np.ndarray) -> np.ndarray:
    """Distances of 0 and of infinity lie a little beyond the others."""
    usable = lambdas[(lambdas > 0) & (lambdas < np.inf)]
    usable = usable if len(usable) else np.ones(1)
    return 1 / lambdas.clip(usable.min() / 2, usable.max() * 2)


def neighbor_distances(
    X: Any,
    min_samples: int = 5,
    *,
    metric: Any = "euclidean",
    metric_params: dict[str, Any] | None = None,
    eps: float | None = None,
    device: str = "auto",
    ax: Axes | None = None,
) -> Axes:
    """Draw, in ascending order, the `eps` that each row needs to be a core row of `DBSCAN`.

    The curve bends upwards where the clusters end and the noise begins. A few remote rows may lie
    above the picture.

    Parameters
    ----------
    X, min_samples, metric, metric_params, device
        As for `DBSCAN`. `min_samples` counts the row itself, so it is at least 2.
    eps : float, optional
        A radius to mark, with the share of rows that it makes core rows.
    ax : matplotlib.axes.Axes, optional
        Where to draw; a new figure by default.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> ax = neighbor_distances([[0], [1], [2], [50]], 2, eps=1.5, ax=Figure().subplots())
    >>> ax.get_legend().get_texts()[0].get_text()
    'eps = 1.5: 75% are core rows'
    """
    k = as_count(min_samples, "min_samples", 2) - 1
    graph = gpuclust.neighbors_graph(X, k, metric, metric_params=metric_params, device=device)
    n = graph.shape[0]
    is_full = np.diff(graph.indptr) == k  # in a given graph, some rows may have too few
    needed = np.sort(graph.data[graph.indptr[1:][is_full] - 1])
    drawn = np.linspace(0, len(needed) - 1, min(len(needed), _MOST_POINTS)).round().astype(int)
    ax = axes_or_new(ax)
    ax.plot((drawn + 1) / n, needed[drawn], color=PALETTE[0])
    if eps is not None:
        label = f"eps = {eps:.3g}: {np.sum(needed <= eps) / n:.0%} are core rows"
        ax.axhline(eps, color=NEUTRAL, linestyle="--", linewidth=1, label=label)
        ax.legend(frameon=False, loc="upper left")
    ax.set(xlim=(0, 1.01), ylim=(0, _top(needed, eps)), xlabel="share of the rows")
    ax.set_ylabel(f"distance that holds {min_samples} rows")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _top(needed: np.ndarray, eps: float | None) -> float | None:
    """None to show all, unless a few remote rows would flatten the curve."""
    apart = needed[needed > 0]
    if not len(apart):
        return None
    top = 4 * max(float(np.quantile(apart, 0.95, method="lower")), eps or 0)
    return top if apart[-1] > top else None
