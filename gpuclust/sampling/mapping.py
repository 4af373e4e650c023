"""Labelling every row of a table from a fit to some of them, a block at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust.blocks.contract import counted_from
from gpuclust.data.arrays import Source
from gpuclust.data.metric import learn_metric
from gpuclust.data.rows import take_rows
from gpuclust.medoids.fitting import Centres
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import to_numpy

_PREDICTED_CELLS = 2**24


def label_in_blocks(label: Callable[[Any], Array], table: Any) -> np.ndarray:
    """`label(table)`, whose working memory is then that of a block."""
    n, d = table.shape
    step, labels = max(1, _PREDICTED_CELLS // d), []
    for start in range(0, n, step):
        rows = slice(start, min(start + step, n))
        with counted_from(start):
            labels.append(to_numpy(label(take_rows(table, rows))))
    return np.concatenate(labels)


def as_centres(rows: Any, estimator: Any) -> Centres:
    """The sampled rows, ready to be compared with others under the estimator's metric."""
    metric, (source,) = learn_metric(
        getattr(estimator, "metric", "euclidean"), getattr(estimator, "metric_params", None), X=rows
    )
    (m, d), on_host = source.shape, Source(to_numpy(source.array), "the sample", None)
    return Centres(np.arange(m), d, metric, on_host)
