"""Designs that balance nothing: simple random, stratified and pivotal sampling."""

from typing import Any

import numpy as np
import pandas as pd

from gpuclust.data.mixed import as_frame, learn_layout, positions_of
from gpuclust.ops.sequential import pivotal_sample
from gpuclust.ops.transfer import is_array, to_numpy


def draw_random(rows: int, n: int, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.choice(rows, n, replace=False, shuffle=False))


def draw_pivotal(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Pivotal sampling with the units in random order."""
    units = rng.permutation(len(probabilities))
    return np.sort(units[pivotal_sample(probabilities[units], rng)])


def draw_stratified(strata: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """Proportional shares, rounded up or down at random so that all rows are equally likely."""
    counts = np.bincount(strata)
    shares, remainders = np.divmod(n * counts, len(strata))
    shares[draw_pivotal(remainders / len(strata), rng)] += 1
    units = rng.permutation(len(strata))
    units = units[np.argsort(strata[units], kind="stable")]
    ends = np.cumsum(counts) - counts + shares
    return np.sort(units[np.arange(len(units)) < np.repeat(ends, counts)])


def as_strata(strata: Any, X: Any, rows: int) -> np.ndarray:
    """Each row's stratum as a code, from a column of X or from labels. Blanks form a stratum."""
    if np.isscalar(strata):
        frame = as_frame(X)
        positions = positions_of(frame, [strata], "strata")
        labels = frame.iloc[:, positions]
    else:
        if is_array(strata):
            strata = to_numpy(strata)
        if np.shape(strata) != (rows,):
            raise ValueError(
                f"strata must be one column of X, or a label for each of its {rows} rows, "
                f"but has the shape {np.shape(strata)}"
            )
        labels = pd.DataFrame({"strata": pd.Series(strata)})
    return learn_layout(labels, "all")[1].codes[:, 0]
