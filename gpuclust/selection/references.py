"""Tables like the user's but with no clusters, to show what chance alone would score."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse

from gpuclust.data.arrays import as_source
from gpuclust.data.mixed import as_frame, is_frame, learn_layout, positions_of
from gpuclust.distances.metric import as_metric
from gpuclust.estimator import Model, abilities
from gpuclust.ops.transfer import to_numpy
from gpuclust.sampling.clustering import core

Draw: TypeAlias = Callable[[np.random.Generator], Any]


def reference_for(estimator: Model, X: Any) -> Draw | None:
    """What draws such tables. None for distances, objects, sparse rows, counts and sequences."""
    model = core(estimator)
    can = abilities(model)
    if can.input not in ("numbers", "table") or scipy.sparse.issparse(X):
        return None
    if can.has_likelihood and "covariance_type" not in model.get_params():
        return None
    if can.input == "table":
        params = can.metric_params or {}
        kinds = can.categorical, params.get("ordinal"), params.get("asymmetric")
        named = [columns for columns in kinds if columns is not None]
    elif as_metric(can.metric, 1).definition.cells != "numbers":
        named = ["all"]
    else:
        return _in_a_box(to_numpy(as_source(X, "X").array))
    frame = as_frame(X)
    chosen = [c for columns in named for c in positions_of(frame, columns, "categorical")]
    numeric = learn_layout(frame, np.isin(np.arange(frame.shape[1]), chosen))[0].numeric
    return _column_by_column(frame, numeric, is_frame(X))


def _in_a_box(X: np.ndarray) -> Draw:
    """Uniform in the bounding box along the principal axes (Tibshirani, Walther, Hastie, 2001)."""
    centre = X.mean(axis=0, dtype=np.float64)
    axes = np.linalg.svd(X - centre, full_matrices=False)[2]
    rotated = (X - centre) @ axes.T
    dtype = X.dtype if X.dtype == np.float32 else np.float64
    low = rotated.min(axis=0)
    high = rotated.max(axis=0)
    shape = rotated.shape
    return lambda rng: (rng.uniform(low, high, shape) @ axes + centre).astype(dtype)


def _column_by_column(frame: pd.DataFrame, numeric: list[int], as_is: bool) -> Draw:
    """Categories are shuffled, and numbers are uniform over their range. Blanks stay as many."""

    def draw(rng: np.random.Generator) -> Any:
        columns = []
        for c in range(frame.shape[1]):
            column = frame.iloc[rng.permutation(len(frame)), c].reset_index(drop=True)
            if c in numeric:
                values = column.to_numpy(np.float64, na_value=np.nan)
                low = np.fmin.reduce(values)
                high = np.fmax.reduce(values)
                uniform = low + (high - low) * rng.random(len(values))
                column = pd.Series(np.where(np.isnan(values), np.nan, uniform))
            columns.append(column)
        table = pd.concat(columns, axis=1).set_axis(frame.columns, axis="columns")
        return table if as_is else table.to_numpy()

    return draw
