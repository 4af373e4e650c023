"""Labelling every row of a table from a fit to some of them, a block at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from gpuclust.data.arrays import Source
from gpuclust.data.labels import NOISE
from gpuclust.data.rows import take_rows
from gpuclust.distances.metric import learn_metric
from gpuclust.distances.objects import read_objects
from gpuclust.distances.sparse import read_sparse_rows
from gpuclust.estimator import Membership, Model, abilities, device_after_fit
from gpuclust.medoids.centres import Centres, ObjectCentres
from gpuclust.ops.transfer import to_numpy
from gpuclust.rows.contract import counted_from

_PREDICTED_CELLS = 2**22


def in_blocks(label: Callable[[Any], Membership], table: Any, width: int = 1) -> Membership:
    """`label(table)` on the host, in the working memory of a block.

    `width` is the most numbers that `label` holds for a row, if that is more than the row's own.
    """
    if isinstance(table, list):  # of objects, whose distances come in blocks anyway
        return {name: to_numpy(column) for name, column in label(table).items()}
    n, d = table.shape
    if scipy.sparse.issparse(table):
        d = table.nnz // n
    step = max(1, _PREDICTED_CELLS // max(d, width))
    blocks = []
    for start in range(0, n, step):
        with counted_from(start):
            blocks.append(label(take_rows(table, slice(start, min(start + step, n)))))
    return {name: np.concatenate([to_numpy(b[name]) for b in blocks]) for name in blocks[0]}


def like_the_nearest(
    known: Centres | ObjectCentres, labels: np.ndarray, model: Model, owner: str, X: Any
) -> Membership:
    """For a model that cannot predict: the label of the nearest known row, and its distance."""
    device = device_after_fit(abilities(model).device or "auto")
    rows: Any = known.read(X, owner)  # of the kind that `known` compares
    nearest, distances = known.nearest(rows, device)
    found = labels[nearest]
    return {"cluster": found, "distance": np.where(found == NOISE, np.nan, distances)}


def as_centres(rows: Any, model: Model) -> Centres | ObjectCentres:
    """The sampled rows, ready to be compared with others under the model's metric."""
    can = abilities(model)
    if can.input == "objects":
        objects = read_objects(rows, "the sample", can.metric, can.metric_params)
        return ObjectCentres(np.arange(len(objects)), objects)
    if scipy.sparse.issparse(rows):
        source, metric = read_sparse_rows(rows, can.metric, can.metric_params)
        sample = Source(source.array, "the sample", None)
        return Centres(np.arange(rows.shape[0]), metric.width, metric, sample)
    metric, (source,) = learn_metric(can.metric, can.metric_params, X=rows)
    m, d = source.shape
    on_host = Source(to_numpy(source.array), "the sample", None)
    return Centres(np.arange(m), d, metric, on_host)
