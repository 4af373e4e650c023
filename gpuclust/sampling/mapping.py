"""Labelling every row of a table from a fit to some of them, a block at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust.data.arrays import Source
from gpuclust.data.rows import take_rows
from gpuclust.distances.metric import learn_metric
from gpuclust.distances.objects import is_object_metric, read_objects
from gpuclust.medoids.centres import Centres, ObjectCentres
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import to_numpy
from gpuclust.rows.contract import counted_from

_PREDICTED_CELLS = 2**24


def label_in_blocks(label: Callable[[Any], Array], table: Any) -> np.ndarray:
    """`label(table)`, whose working memory is then that of a block."""
    if isinstance(table, list):  # of objects, whose distances come in blocks anyway
        return to_numpy(label(table))
    n, d = table.shape
    step = max(1, _PREDICTED_CELLS // d)
    labels = []
    for start in range(0, n, step):
        rows = slice(start, min(start + step, n))
        with counted_from(start):
            labels.append(to_numpy(label(take_rows(table, rows))))
    return np.concatenate(labels)


def as_centres(rows: Any, estimator: Any) -> Any:
    """The sampled rows, ready to be compared with others under the estimator's metric."""
    name = getattr(estimator, "metric", "euclidean")
    params = getattr(estimator, "metric_params", None)
    if is_object_metric(name):
        objects = read_objects(rows, "the sample", name, params)
        return ObjectCentres(np.arange(len(objects)), objects)
    metric, (source,) = learn_metric(name, params, X=rows)
    (m, d) = source.shape
    on_host = Source(to_numpy(source.array), "the sample", None)
    return Centres(np.arange(m), d, metric, on_host)
