"""What the pictures share: axes, colours, and arrays and text made fit to draw."""

from colorsys import hls_to_rgb
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from gpuclust.data.labels import NOISE

NEUTRAL = (0.35, 0.35, 0.35)
NOISE_GREY = (0.68, 0.68, 0.68)

# Ten-colour Tableau without its grey, which is for noise and merges above the cut; then hues a
# golden angle apart at three lightnesses. A cluster has the colour of its label's rank, in a cycle.
PALETTE = np.array(
    [colormaps["tab10"](i)[:3] for i in range(10) if i != 7]
    + [hls_to_rgb((0.13 + 0.382 * i) % 1, (0.62, 0.3, 0.46)[i % 3], 0.75) for i in range(51)]
)


def axes_or_new(ax: Axes | None) -> Axes:
    """The given axes, or those of a new pyplot figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def on_host(array: Any, dtype: Any = None) -> np.ndarray:
    """A NumPy array, from the host or from CuPy."""
    return np.asarray(array.get() if hasattr(array, "__cuda_array_interface__") else array, dtype)


def rank_labels(labels: Any, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels in order, and each row's index into them. Noise is none, and stays -1."""
    labels = np.zeros(n, dtype=int) if labels is None else on_host(labels)
    if labels.shape != (n,):
        raise ValueError(f"labels must have one entry for each of {n} rows, not {labels.shape}")
    labels = labels.astype(str) if labels.dtype == object else labels
    clustered = labels != NOISE if labels.dtype.kind in "if" else np.ones(n, bool)
    ranks = np.full(n, NOISE)
    names, ranks[clustered] = np.unique(labels[clustered], return_inverse=True)
    return names, ranks


def literal(text: object, longest: int = 60) -> str:
    """A user's text, short, on one line, and not read as mathtext."""
    shown = "".join(c if c.isprintable() else " " for c in str(text))
    return (shown if len(shown) <= longest else shown[: longest - 3] + "...").replace("$", r"\$")
