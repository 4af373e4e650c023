"""A criterion against the number of clusters."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gpuclust.plot.canvas import PALETTE, axes_or_new, literal

_TITLES = {
    "bic": "BIC (lower is better)",
    "aic": "AIC (lower is better)",
    "cv": "held-out log-likelihood (higher is better)",
    "silhouette": "silhouette (higher is better)",
    "stability": "stability (higher is better)",
    "gap": "gap statistic",
    "cost": "cost",
}
_MOST_TICKS = 20


def k_curve(
    table: Any,
    column: str | Sequence[str] | None = None,
    *,
    best_k: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how a criterion changes with the number of clusters.

    Each covariance type gets a line, standard errors are bars, and degenerate fits are crosses.

    Parameters
    ----------
    table : result of `select_k`, or a data frame such as its `table`
        A frame has k as its column "k", or else as its index.
    column : str or list of str, optional
        What to draw, on one scale. By default the criterion that decided, or the cost for a knee.
    best_k : int, optional
        The k to mark; by default the winner of `select_k`.
    ax : matplotlib.axes.Axes, optional
        Where to draw; a new figure by default.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import pandas as pd
    >>> from matplotlib.figure import Figure
    >>> from gpuclust.plot import k_curve
    >>> table = pd.DataFrame({"k": [2, 3, 4], "silhouette": [0.4, 0.7, 0.5]})
    >>> k_curve(table, best_k=3, ax=Figure().subplots()).get_ylabel()
    'silhouette (higher is better)'
    """
    frame = pd.DataFrame(
        table if isinstance(table, pd.DataFrame) else getattr(table, "table", table)
    )
    if "k" not in frame:
        frame = frame.rename_axis("k").reset_index()
    frame = frame.rename_axis(None).sort_values("k", kind="stable")
    columns = _choose_columns(frame, column, getattr(table, "criterion", None))
    if best_k is None and "rank" in frame:
        best_k = frame["k"].iloc[frame["rank"].argmin()]
    ax = axes_or_new(ax)

    several = "covariance_type" in frame and frame["covariance_type"].nunique() > 1
    groups: Any = list(frame.groupby("covariance_type", sort=False)) if several else [("", frame)]
    handles: list[Any] = []
    for i, (name, (kind, rows)) in enumerate(product(columns, groups)):
        words = [str(name)] * (len(columns) > 1 or not several) + [str(kind)] * several
        style: Any = {"color": PALETTE[i % len(PALETTE)], "label": literal(", ".join(words))}
        errors = rows.get(f"{name}_se")
        x = rows["k"].to_numpy()
        y = rows[name].to_numpy(float)
        curve = ax.errorbar(x, y, errors, marker="o", markersize=4, capsize=2, **style)
        handles += [curve] * (len(columns) * len(groups) > 1)
    if "degenerate" in frame and len(bad := frame[frame["degenerate"].astype(bool)]):
        style = {"color": "black", "label": "degenerate", "zorder": 3}
        handles += ax.plot(bad["k"], bad[columns].to_numpy(float), "x", **style)[:1]
    if best_k is not None:
        style = {"color": "black", "linestyle": "--", "linewidth": 1, "zorder": 1}
        handles.append(ax.axvline(best_k, label=f"k = {best_k}", **style))
    if handles:
        ax.legend(handles=handles, frameon=False)

    if (ks := frame["k"].unique()).size <= _MOST_TICKS and ks[-1] - ks[0] <= _MOST_TICKS:
        ax.set_xticks(ks)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlabel("number of clusters")
    ax.set_ylabel(_TITLES.get(columns[0], literal(columns[0])) if len(columns) == 1 else "score")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _choose_columns(frame: pd.DataFrame, column: Any, criterion: Any) -> list[str]:
    numeric = [name for name in frame.select_dtypes("number") if name != "k"]
    if column is None:
        decided = "cost" if criterion == "knee" else criterion
        known = [name for name in numeric if name in _TITLES]
        chosen = [decided] if decided in numeric else (known or numeric)[:1]
    else:
        chosen = [column] if isinstance(column, str) else list(column)
    if not len(frame) or not chosen or not set(chosen) <= set(numeric):
        raise ValueError(f"column must be among the table's {numeric}, not {column!r}")
    return chosen
