"""Labelling every row of a table from a fit to some of them, a block at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import array_api_compat as compat
import numpy as np
import pandas as pd

from gpuclust.data.arrays import Source
from gpuclust.data.mixed import is_frame
from gpuclust.metrics.distances import pairwise_distances
from gpuclust.ops.choice import back_end
from gpuclust.ops.transfer import to_kind_of, to_numpy

_PREDICTED_CELLS = 2**24


def predict_in_blocks(estimator: Any, table: Any) -> np.ndarray:
    """`estimator.predict`, whose working memory is then that of a block."""
    n, d = table.shape
    step, labels = max(1, _PREDICTED_CELLS // d), []
    for start in range(0, n, step):
        rows = slice(start, min(start + step, n))
        with _counted_from(start):
            labels.append(to_numpy(estimator.predict(take_rows(table, rows))))
    return np.concatenate(labels)


def nearest_rows(
    source: Source, sample: np.ndarray, metric: str, metric_params: dict[str, Any], device: str
) -> np.ndarray:
    """For each row, the position of the first nearest row of the sample."""
    (n, d), m = source.shape, len(sample)
    nearest = np.empty(n, np.int64)
    with back_end(source.array, device, work=n * m * d, memory=3 * sample.nbytes) as ops:
        # With both sides on the device, the distances stay there and only positions come back.
        targets, where = ops.upload(sample), "cpu" if ops.name == "cpu" else "auto"
        step = max(1, ops.block_cells // max(m, d))
        for start in range(0, n, step):
            rows = slice(start, min(start + step, n))
            block = ops.upload(source.array[rows, :])
            with _counted_from(start):
                distances = pairwise_distances(
                    block, targets, metric, device=where, **metric_params
                )
            nearest[rows] = ops.download(ops.xp.argmin(distances, axis=1))[0]
    return nearest


def take_rows(table: Any, rows: slice | np.ndarray) -> Any:
    """Some rows of a frame or an array, as one of the same kind."""
    if isinstance(table, pd.DataFrame):
        return table.iloc[rows]
    if is_frame(table) or isinstance(table, np.ndarray):
        return table[rows]
    if isinstance(rows, slice):
        return table[rows, :]
    with back_end(table, "auto"):  # makes the table's own GPU current
        return compat.array_namespace(table).take(table, to_kind_of(table, rows), axis=0)


@contextmanager
def _counted_from(start: int) -> Iterator[None]:
    """Keep the row numbers in a block's errors meaningful."""
    try:
        yield
    except ValueError as error:
        if start == 0:
            raise
        raise ValueError(f"{error} (counting from row {start} of the whole table)") from error
