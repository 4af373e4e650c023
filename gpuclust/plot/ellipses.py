"""A Gaussian mixture's components, drawn over a scatter plot."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from matplotlib.patheffects import withStroke

from gpuclust.plot.canvas import PALETTE, on_host
from gpuclust.plot.projection import Plane

if TYPE_CHECKING:
    from gpuclust.estimator import Model

# The radii, in standard deviations, that hold 95% of a Gaussian in one and in two dimensions.
_RADIUS_1D = 1.959964
_RADIUS_2D = float(np.sqrt(-2 * np.log(0.05)))
_VOTERS = 15
_MOST_ROWS = 20_000


def components_of(
    mixture: "Model | tuple[Any, Any]", columns: Any, d: int
) -> tuple[np.ndarray, np.ndarray]:
    """Means (k, d) and full covariances (k, d, d), in the order of X's columns."""
    from gpuclust.estimator import findings  # which needs scikit-learn

    fitted = []
    if isinstance(mixture, tuple):
        means, spreads = mixture
        shape = "full"
    elif (found := findings(mixture)).gaussians:
        means, spreads, shape = found.gaussians
        fitted = found.columns
    else:
        raise ValueError("mixture must be a fitted GaussianMixture, or (means, covariances)")
    means = on_host(means, np.float64)
    spreads = on_host(spreads, np.float64)
    if means.ndim != 2 or means.shape[1] != d:
        raise ValueError(f"the mixture's means have the shape {means.shape}, but X has {d} columns")
    if shape in ("diag", "spherical"):
        spreads = spreads.reshape(len(means), -1, 1) * np.eye(d)
    elif shape == "tied":
        spreads = np.repeat(spreads[None], len(means), axis=0)
    elif shape == "tied_spherical":
        spreads = np.tile(spreads * np.eye(d), (len(means), 1, 1))
    if spreads.shape != (len(means), d, d):
        raise ValueError(f"covariances must have the shape {(len(means), d, d)}")
    if fitted and columns is not None and set(columns) == set(fitted):
        order = [fitted.index(name) for name in columns]
        means = means[:, order]
        spreads = spreads[:, order][:, :, order]
    return means, spreads


def draw_components(
    ax: Axes,
    components: tuple[np.ndarray, np.ndarray],
    plane: Plane,
    rows: np.ndarray,
    clusters: np.ndarray,
) -> None:
    """Each takes the colour of the rows at its centre, since clusters may have been renumbered."""
    step = -(-len(rows) // _MOST_ROWS)
    voters = np.union1d(np.arange(0, len(rows), step), np.unique(clusters, return_index=True)[1])
    outline: Any = {"linewidth": 1.4, "path_effects": [withStroke(linewidth=3, foreground="white")]}
    for mean, covariance in zip(*components, strict=True):
        colour = (
            0.75 * PALETTE[_owner(mean, covariance, rows[voters], clusters[voters]) % len(PALETTE)]
        )
        if len(mean) == 1:
            for side in (-1, 1):
                reach = side * _RADIUS_1D * np.sqrt(covariance[0, 0])
                ax.axvline(mean[0] + reach, color=colour, **outline)
            continue
        variances, directions = np.linalg.eigh(plane.axes.T @ covariance @ plane.axes)
        height, width = 2 * _RADIUS_2D * np.sqrt(np.maximum(variances, 0))
        angle = np.degrees(np.arctan2(directions[1, 1], directions[0, 1]))
        x, y = plane.project(mean)
        ax.add_patch(
            Ellipse(
                (x, y), width, height, angle=angle, fill=False, color=colour, zorder=2.5, **outline
            )
        )


def _owner(mean: np.ndarray, covariance: np.ndarray, rows: np.ndarray, clusters: np.ndarray) -> int:
    """The cluster with the most weight among the nearest rows, the very nearest weighing most."""
    variances = np.maximum(np.diag(covariance), np.finfo(np.float32).tiny)
    nearest = np.argsort(((rows - mean) ** 2 / variances).sum(axis=1))[:_VOTERS]
    return int(np.bincount(clusters[nearest], 0.6 ** np.arange(len(nearest))).argmax())
