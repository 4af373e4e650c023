"""Labelling every row of a table from a fit to some of them, a block at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import array_api_compat as compat
import numpy as np
import pandas as pd

from gpuclust.data.arrays import Source
from gpuclust.data.metric import learn_metric
from gpuclust.data.mixed import is_frame
from gpuclust.medoids.fitting import Centres
from gpuclust.ops.choice import back_end
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import to_kind_of, to_numpy

_PREDICTED_CELLS = 2**24


def label_in_blocks(label: Callable[[Any], Array], table: Any) -> np.ndarray:
    """`label(table)`, whose working memory is then that of a block."""
    n, d = table.shape
    step, labels = max(1, _PREDICTED_CELLS // d), []
    for start in range(0, n, step):
        rows = slice(start, min(start + step, n))
        with _counted_from(start):
            labels.append(to_numpy(label(take_rows(table, rows))))
    return np.concatenate(labels)


def as_centres(rows: Any, estimator: Any) -> Centres:
    """The sampled rows, ready to be compared with others under the estimator's metric."""
    metric, (source,) = learn_metric(
        getattr(estimator, "metric", "euclidean"), getattr(estimator, "metric_params", None), X=rows
    )
    (m, d), on_host = source.shape, Source(to_numpy(source.array), "the sample", None)
    return Centres(np.arange(m), d, metric, on_host)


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
