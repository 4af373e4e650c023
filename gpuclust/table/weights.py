"""The weights of a table's rows."""

from collections.abc import Callable, Hashable

import numpy as np

from gpuclust.data.wording import quoted


def checked_weights(values: np.ndarray, name: Hashable, place: Callable[[int], str]) -> np.ndarray:
    """A column's numbers as weights. `place` says where a row is."""
    faulty = np.flatnonzero(~(values >= 0))
    if len(faulty):
        cell = "blank or no number" if np.isnan(values[faulty[0]]) else f"{values[faulty[0]]:g}"
        raise ValueError(
            f"the weight {quoted(name)} is {cell} at {place(int(faulty[0]))}; "
            "every row needs a weight of 0 or more"
        )
    if np.count_nonzero(values) < 2:
        raise ValueError(f"the weight {quoted(name)} must be above 0 in at least two rows")
    return values


def typical_rows(
    n: int, most: int, weights: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Ascending positions among n rows that stand for all with no weights: heavy ones repeat."""
    if weights is None or not np.ptp(weights):
        return np.arange(n) if n <= most else np.sort(rng.choice(n, most, replace=False))
    size = min(int(np.count_nonzero(weights)), most)
    order = rng.permutation(n)
    ends = np.cumsum(weights[order])
    marks = (np.arange(size) + 0.5) * (ends[-1] / size)
    return np.sort(order[ends.searchsorted(marks)])


def group_medians(values: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each label up to the greatest, as if rows were repeated; NaN where all are blank."""
    medians = np.full(labels.max() + 1, np.nan)
    filled = np.flatnonzero(~np.isnan(values))
    order = filled[np.lexsort((values[filled], labels[filled]))]
    for rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        ends = np.cumsum(weights[rows])
        middle = ends.searchsorted(ends[-1] / 2 * np.array([1 - 1e-9, 1 + 1e-9]))
        medians[labels[rows[0]]] = values[rows[middle]].mean()
    return medians
