"""The scatter plot."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from gpuclust.data.labels import NOISE
from gpuclust.plot.canvas import NEUTRAL, NOISE_GREY, PALETTE, axes_or_new, literal, rank_labels
from gpuclust.plot.ellipses import components_of, draw_components
from gpuclust.plot.projection import as_rows, choose_plane

if TYPE_CHECKING:
    from gpuclust.estimator import Model

_MOST_NAMED = 50
_MANY = 10_000
_LAYERS = 8


def scatter(
    X: Any,
    labels: Any = None,
    *,
    mixture: "Model | tuple[Any, Any] | None" = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw rows as points, coloured by cluster.

    Two columns are drawn as they are, and more on their first two principal components. One
    column is drawn against the row number. Up to 50 clusters are named where they lie. Every row
    is drawn; a few far ones that would squeeze the rest are drawn at the edge, with a note.

    Parameters
    ----------
    X : array-like or data frame of shape (n, d)
        Finite numbers. They are not scaled, so pass what was clustered. A frame names the axes.
    labels : array-like of shape (n,), optional
        Each row's cluster, or -1 for noise, which is grey; by default the mixture's prediction.
    mixture : fitted GaussianMixture, or (means, covariances) of shapes (k, d), (k, d, d), optional
        Each component is drawn as the ellipse that holds 95% of its projection.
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
    rows = as_rows(X)
    columns = getattr(X, "columns", None)
    n, d = rows.shape
    components = None if mixture is None else components_of(mixture, columns, d)
    if labels is None and mixture is not None and not isinstance(mixture, tuple):
        from gpuclust.estimator import abilities  # which needs scikit-learn

        if abilities(mixture).predicts:
            labels = mixture.predict(X if np.ndim(X) == 2 else rows)
    names, clusters = rank_labels(labels, n)
    plane = choose_plane(rows, columns)
    points = plane.project(rows)
    if d == 1:
        points[:, 1] = np.arange(n)
    points, far = _pull_in(points)
    ax = axes_or_new(ax)

    _draw_points(ax, points, clusters)
    clustered = clusters != NOISE
    if far:
        note = f"{far:,} far row{'s are' if far > 1 else ' is'} drawn at the edge"
        ax.set_title(note, loc="right", fontsize=8, color=NEUTRAL)
        ax.autoscale_view()
        ax.set_autoscale_on(False)  # or their component's ellipse would undo it
    if components and clustered.any():
        draw_components(ax, components, plane, rows[clustered], clusters[clustered])
    if labels is not None and len(names) <= _MOST_NAMED:
        extent = np.ptp(points, axis=0)
        for cluster, name in enumerate(names):
            _name_cluster(ax, points[clusters == cluster], literal(name), extent)
    ax.set(xlabel=plane.names[0], ylabel=plane.names[1])
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _draw_points(ax: Axes, points: np.ndarray, clusters: np.ndarray) -> None:
    # Markers of one colour draw many times faster than a collection with a colour for each. Large
    # data goes down in interleaved layers, so that the last colour does not bury the others.
    n = len(points)
    noise = clusters == NOISE
    colours = np.where(noise, NOISE, clusters % len(PALETTE))
    counts = np.bincount(colours[~noise])
    layers = _LAYERS if n > _MANY else 1
    rare = counts < min(n / 200, 1000)  # drawn last and plainly, or they would be lost
    size = float(np.clip(130 / np.sqrt(n), 1.0, 6.0))
    alpha = float(np.clip(200 / np.sqrt(n), 0.2, 0.85))
    style: Any = {"markeredgewidth": 0, "rasterized": n > _MANY}
    if noise.any():  # first, under the clusters
        x, y = points[noise].T
        name = f"noise ({len(x):,} row{'s' * (len(x) > 1)})"
        dots = ax.plot(x, y, "o", color=NOISE_GREY, markersize=0.8 * size, label=name, **style)
        ax.legend(
            handles=dots, fontsize=8, handletextpad=0, markerscale=5 / size, loc="upper right"
        )
    for layer in range(layers):
        own = points[layer::layers]
        kinds = colours[layer::layers]
        for colour in np.flatnonzero(~rare & (counts > 0)):
            x, y = own[kinds == colour].T
            ax.plot(x, y, "o", color=PALETTE[colour], markersize=size, alpha=alpha, **style)
    for colour in np.flatnonzero(rare & (counts > 0)):
        x, y = points[colours == colour].T
        ax.plot(x, y, "o", color=PALETTE[colour], markersize=max(size, 3), alpha=0.85, **style)


def _pull_in(points: np.ndarray) -> tuple[np.ndarray, int]:
    """Bring to the edge the few far rows that would squeeze all others into a corner."""
    low, high = np.quantile(points, [0.005, 0.995], axis=0)
    bulk = high - low
    squeezed = (np.ptp(points, axis=0) > 5 * bulk) & (bulk > 0) & (len(points) >= 1000)
    margin = np.where(squeezed, bulk / 2, np.inf)
    inside = np.clip(points, low - margin, high + margin)
    return inside, int((inside != points).any(axis=1).sum())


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
