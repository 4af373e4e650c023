"""The silhouette plot."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gpuclust.data.labels import NOISE
from gpuclust.plot.canvas import PALETTE, axes_or_new, literal, on_host, rank_labels

_MOST_STEPS = 300
_MOST_NAMED = 30


def silhouette(scores: Any, labels: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each cluster's silhouettes, from the best row down, and their overall mean.

    A band's height is its cluster's size, except that a tiny cluster is made tall enough to see.

    Parameters
    ----------
    scores : array-like of shape (n,)
        From `gpuclust.metrics.silhouette_samples`.
    labels : array-like of shape (n,)
        Each row's cluster. Noise, which is -1, is left out.
    ax : matplotlib.axes.Axes, optional
        Where to draw; a new figure by default.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from gpuclust.plot import silhouette
    >>> ax = silhouette([0.8, 0.6, 0.5, 0.1], [0, 0, 1, 1], ax=Figure().subplots())
    >>> [mark.get_text() for mark in ax.get_yticklabels()]
    ['0 (2 rows, mean 0.70)', '1 (2 rows, mean 0.30)']
    """
    scores = on_host(scores, np.float64)
    if scores.ndim != 1 or not scores.size or not (np.abs(scores) <= 1 + 1e-6).all():
        raise ValueError(
            "scores must hold one silhouette, from -1 to 1, for each row; "
            "gpuclust.metrics.silhouette_samples(X, labels) gives them"
        )
    names, clusters = rank_labels(labels, len(scores))
    if not len(names):
        raise ValueError("every row is noise, so there is no cluster to draw")
    scores = scores[clusters != NOISE]
    clusters = clusters[clusters != NOISE]
    ax = axes_or_new(ax)

    sizes = np.bincount(clusters)
    bands = np.split(scores[np.lexsort([-scores, clusters])], np.cumsum(sizes)[:-1])
    heights = np.maximum(sizes / len(scores), min(0.05, 1 / len(sizes)))
    gap = min(0.02, 0.2 / len(sizes))
    tops = np.cumsum(heights + gap) - heights
    for cluster, (band, top, height) in enumerate(zip(bands, tops, heights, strict=True)):
        steps = band[np.linspace(0, len(band) - 1, min(len(band), _MOST_STEPS)).round().astype(int)]
        edges = np.linspace(top, top + height, len(steps) + 1)
        colour = PALETTE[cluster % len(PALETTE)]
        ax.stairs(steps, edges, orientation="horizontal", fill=True, color=colour, linewidth=0)

    if len(names) <= _MOST_NAMED:
        marks = [
            f"{literal(name)} ({len(band):,} row{'s' * (len(band) > 1)}, mean {band.mean():.2f})"
            for name, band in zip(names, bands, strict=True)
        ]
        ax.set_yticks(tops + heights / 2, marks, fontsize=9 if len(names) <= 12 else 7)
    else:
        ax.set(yticks=[], ylabel=f"{len(names):,} clusters")
    mean = scores.mean()
    line = ax.axvline(mean, color="black", linestyle="--", linewidth=1, label=f"mean {mean:.2f}")
    ax.axvline(0, color="black", linewidth=0.6)
    ax.legend(handles=[line], loc="lower right", bbox_to_anchor=(1, 0.97), frameon=False)
    ax.set(xlim=(min(scores.min(), 0) - 0.03, 1), ylim=(tops[-1] + heights[-1] + gap, 0))
    ax.set_xlabel("silhouette")
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "right", "left"]].set_visible(False)
    return ax
