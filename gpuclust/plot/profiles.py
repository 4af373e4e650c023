"""The heat map of what sets each cluster apart."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gpuclust.data.labels import NOISE
from gpuclust.data.mixed import as_frame
from gpuclust.plot.canvas import axes_or_new, literal, rank_labels

_LEVELS_A_COLUMN = 3
_MOST_LEVELS = 50
_MOST_WRITTEN = 15
_MOST_NAMED = 50
_FULL_COLOUR = 2.0


class Trait(NamedTuple):
    position: int  # of its column
    name: str
    gaps: np.ndarray  # (k,) from the whole table, in standard deviations
    texts: list[str]  # for each cluster, and then for the whole table
    strength: float  # the share of its variance that lies between clusters


def heatmap(X: Any, labels: Any, *, max_traits: int = 20, ax: Axes | None = None) -> Axes:
    """Draw what sets each cluster apart, in the table's own units, beside the overall figures.

    A numeric column shows medians, or means if all medians are equal. A categorical one shows the
    shares of up to three of its levels. Colour is the gap from the whole table in standard
    deviations, of ranks for numbers, so that outliers do not wash it out. Dates are left out.

    Parameters
    ----------
    X : data frame or array-like of shape (n, d)
        Numbers, categories and blanks, unscaled.
    labels : array-like of shape (n,)
        Each row's cluster. Noise, which is -1, comes last.
    max_traits : int
        The most rows to draw. Those that differ most between clusters are kept, and come first.
    ax : matplotlib.axes.Axes, optional
        Where to draw; a new figure by default.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import pandas as pd
    >>> from matplotlib.figure import Figure
    >>> from gpuclust.plot import heatmap
    >>> table = pd.DataFrame({"age": [20, 24, 60, 64], "plan": ["a", "a", "a", "b"]})
    >>> ax = heatmap(table, [0, 0, 1, 1], ax=Figure().subplots())
    >>> [text.get_text() for text in ax.texts]
    ['22', '62', '42', '100%', '50%', '75%']
    """
    frame = as_frame(X).infer_objects()
    if not hasattr(X, "columns"):
        frame = frame.add_prefix("column ")
    names, clusters = rank_labels(labels, len(frame))
    if max_traits < 1:
        raise ValueError(f"max_traits must be at least 1, not {max_traits}")
    if (clusters == NOISE).any():
        clusters[clusters == NOISE] = len(names)
        names = np.append(names.astype(str), "noise")
    k = len(names)
    traits = _strongest(list(_traits(frame, clusters, k)), max_traits)
    if not traits:
        raise ValueError("X has no column of numbers or categories that varies")
    ax = axes_or_new(ax)

    written = k <= _MOST_WRITTEN
    gaps = np.array([[*trait.gaps, *[np.nan] * written] for trait in traits])
    colours: Any = {"cmap": "RdBu_r", "vmin": -_FULL_COLOUR, "vmax": _FULL_COLOUR}
    mesh = ax.pcolormesh(gaps, edgecolors="white", linewidth=0.8 * (k <= _MOST_NAMED), **colours)
    size = 9 if k <= 8 else 7
    for row, trait in enumerate(traits if written else ()):
        for column, text in enumerate(trait.texts):
            ink = "white" if abs(gaps[row, column]) > 0.6 * _FULL_COLOUR else "black"
            ax.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=ink, size=size)

    marks = list(map(literal, names)) if k <= _MOST_NAMED else []
    if written:
        counts = [*np.bincount(clusters), len(frame)]
        marks = [f"{mark}\n({n:,})" for mark, n in zip([*marks, "all"], counts, strict=True)]
    ax.set_xticks(np.arange(len(marks)) + 0.5, marks, fontsize=size)
    ax.set_yticks(np.arange(len(traits)) + 0.5, [trait.name for trait in traits], fontsize=9)
    ax.set(xlabel="cluster (rows)" if written else "cluster", ylim=(len(traits), 0))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    bar = ax.figure.colorbar(mesh, ax=ax, fraction=0.04, pad=0.02, ticks=[-2, -1, 0, 1, 2])
    bar.set_label("standard deviations from all rows", fontsize=9)
    return ax


def _strongest(traits: list[Trait], count: int) -> list[Trait]:
    """The levels of one column stay together."""
    kept = sorted(traits, key=lambda trait: -trait.strength)[:count]
    order = list(dict.fromkeys(trait.position for trait in kept))
    return sorted(kept, key=lambda trait: order.index(trait.position))


def _traits(frame: pd.DataFrame, clusters: np.ndarray, k: int) -> Iterator[Trait]:
    for position, (name, column) in enumerate(frame.items()):
        if column.dtype.kind in "iuf":
            values = column.to_numpy(np.float64, na_value=np.nan)
            yield from _of_numbers(position, name, values, clusters, k)
        elif column.dtype.kind not in "Mm":
            levels = list(_of_levels(position, name, column, clusters, k))
            yield from _strongest(levels, _LEVELS_A_COLUMN)


def _of_numbers(
    position: int, name: Any, values: np.ndarray, clusters: np.ndarray, k: int
) -> Iterator[Trait]:
    known = np.isfinite(values)
    column = pd.Series(values[known])
    own = clusters[known]
    if not column.min() < column.max():
        return
    groups = column.groupby(own)
    ranks = column.rank()
    kind = "median" if groups.median().nunique() > 1 or k == 1 else "mean"
    figures = [*groups.agg(kind).reindex(range(k)), column.agg(kind)]
    means = ranks.groupby(own).mean().reindex(range(k)).to_numpy()
    gaps = (means - ranks.mean()) / ranks.std(ddof=0)
    strength = np.nansum(np.bincount(own, minlength=k) * gaps**2) / len(values)
    yield Trait(position, f"{literal(name, 32)}, {kind}", gaps, _spell(figures), strength)


def _of_levels(
    position: int, name: Any, column: pd.Series, clusters: np.ndarray, k: int
) -> Iterator[Trait]:
    codes, levels = pd.factorize(column, use_na_sentinel=False)
    totals, sizes = np.bincount(codes), np.bincount(clusters)
    commonest = np.argsort(-totals, kind="stable")
    for code in commonest[: len(levels) - 1 if len(levels) <= 2 else _MOST_LEVELS]:
        overall = totals[code] / len(codes)
        shares = np.bincount(clusters[codes == code], minlength=k) / sizes
        gaps = (shares - overall) / np.sqrt(overall * (1 - overall))
        level = "is blank" if pd.isna(levels[code]) is True else f"= {literal(levels[code], 24)}"
        texts = [f"{share:.0%}" for share in (*shares, overall)]
        strength = float(sizes @ gaps**2) / len(codes)
        yield Trait(position, f"{literal(name, 24)} {level}", gaps, texts, strength)


def _spell(figures: list[float]) -> list[str]:
    """Three digits, or as many more as it takes to tell the largest from the smallest."""
    low, high = np.nanmin(figures), np.nanmax(figures)
    offset = max(-low, high) / (high - low) if high > low else 1
    digits = 3 + int(np.clip(np.log10(offset), 0, 9))

    def spell(figure: float) -> str:
        if np.isnan(figure):
            return ""
        whole = 10**digits <= abs(figure) + 0.5 and abs(figure) < max(1e7, 10 ** (digits + 1))
        return f"{figure:,.0f}" if whole else f"{figure:.{digits}g}"

    return list(map(spell, figures))
