"""The scatter plot."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from sklearn.decomposition import PCA

from gpuclust.plot.canvas import PALETTE, axes_or_new, literal, on_host, rank_labels

_MOST_NAMED = 50
_LAYERS = 8


def scatter(X: Any, labels: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw rows as points, coloured by cluster.

    Two columns are drawn as they are, and more on their first two principal components. One
    column is drawn against the row number. Up to 50 clusters are named where they lie.

    Parameters
    ----------
    X : array-like or data frame of shape (n, d)
        Finite numbers. They are not scaled, so pass what was clustered. A frame names the axes.
    labels : array-like of shape (n,), optional
        Each row's cluster.
    ax : matplotlib.axes.Axes, optional
        Where to draw; a new figure by default.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from gpuclust.plot import scatter
    >>> ax = scatter([[0, 0], [0, 1], [5, 5]], [0, 0, 1], ax=Figure().subplots())
    >>> [text.get_text() for text in ax.texts]
    ['0', '1']
    """
    points, axis_names = _project(X)
    n = len(points)
    names, clusters = rank_labels(labels, n)
    ax = axes_or_new(ax)

    # Markers of one colour draw many times faster than a collection with a colour for each. Large
    # data goes down in interleaved layers, so that the last colour does not bury the others.
    size = float(np.clip(130 / np.sqrt(n), 1.0, 6.0))
    alpha = float(np.clip(200 / np.sqrt(n), 0.2, 0.85))
    style: Any = {
        "markersize": size,
        "markeredgewidth": 0,
        "alpha": alpha,
        "rasterized": n > 10_000,
    }
    colours = clusters % len(PALETTE)
    layers = _LAYERS if n > 10_000 else 1
    for layer in range(layers):
        for colour in np.unique(colours[layer::layers]):
            x, y = points[layer::layers][colours[layer::layers] == colour].T
            ax.plot(x, y, "o", color=PALETTE[colour], **style)
    if labels is not None and len(names) <= _MOST_NAMED:
        extent = np.ptp(points, axis=0)
        for cluster, name in enumerate(names):
            _name_cluster(ax, points[clusters == cluster], literal(name), extent)
    ax.set(xlabel=axis_names[0], ylabel=axis_names[1])
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _project(X: Any) -> tuple[np.ndarray, list[str]]:
    """Two coordinates for each row, and their names."""
    points = on_host(X, np.float64)
    if points.ndim == 1:
        points = points[:, None]
    if points.ndim != 2 or not points.size:
        raise ValueError(f"X must have rows and columns; its shape is {points.shape}")
    if not np.isfinite(points).all():
        row, column = np.argwhere(~np.isfinite(points))[0]
        raise ValueError(f"X has {points[row, column]} in row {row}, column {column}")
    n, d = points.shape
    names = [literal(name) for name in getattr(X, "columns", ["column 0", "column 1"])]
    if d == 1:
        return np.column_stack([points, np.arange(n)]), [names[0], "row"]
    if d == 2:
        return points, names
    if not np.ptp(points, axis=0).any():
        return np.zeros((n, 2)), ["principal component 1", "principal component 2"]
    # Centred here because scikit-learn's covariance solver cancels badly on offset data.
    pca = PCA(2, random_state=0)
    scores = pca.fit_transform(points - points.mean(axis=0))
    shares = enumerate(pca.explained_variance_ratio_, start=1)
    return scores, [f"principal component {i} ({share:.0%} of variance)" for i, share in shares]


def _name_cluster(ax: Axes, members: np.ndarray, name: str, extent: np.ndarray) -> None:
    # On a member, because the centre of a ring or an arc lies in some other cluster.
    offsets = (members - np.median(members, axis=0)) / np.where(extent > 0, extent, 1)
    x, y = members[np.argmin((offsets**2).sum(axis=1))]
    would_hide = len(members) < 10 or np.abs(offsets).max() < 0.02
    ax.annotate(
        name,
        (x, y),
        xytext=(0, 10 if would_hide else 0),
        textcoords="offset points",
        ha="center",
        va="center",
        fontweight="bold",
        path_effects=[withStroke(linewidth=2.5, foreground="white")],
    )
