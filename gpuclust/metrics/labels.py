"""Labels of any type, as cluster numbers on the host."""

from typing import Any

import numpy as np

from gpuclust.ops.transfer import is_array, is_cudf, to_numpy


def as_codes(labels: Any, name: str) -> np.ndarray:
    """Numbered from 0 in the order of first appearance. Missing values form one class."""
    import pandas as pd

    if is_cudf(labels):
        labels = labels.to_pandas()
    elif is_array(labels):
        labels = to_numpy(labels)
    # As objects, so that 1 and "1" stay apart.
    array = np.asarray(labels, dtype=object if isinstance(labels, list | tuple) else None)
    if array.ndim != 1 or not array.size:
        raise ValueError(
            f"{name} must be one-dimensional and not empty; its shape is {array.shape}"
        )
    return pd.factorize(array, use_na_sentinel=False)[0].astype(np.int64)


def require_labels(codes: np.ndarray, n: int, score: str | None = None) -> None:
    """One for each row. A named score also needs clusters to compare, and rows within one."""
    if len(codes) != n:
        raise ValueError(f"X has {n} rows, but there are {len(codes)} labels")
    k = int(codes.max()) + 1
    if score and not 1 < k < n:
        raise ValueError(
            f"{score} needs from 2 to n - 1 clusters, but the labels form {k} of {n} rows"
        )
