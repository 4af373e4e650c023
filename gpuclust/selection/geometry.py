"""The distances that an estimator clusters by, so that it is judged by the same."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gpuclust.data.arrays import Source
from gpuclust.data.mixed import Encoded, learn_layout
from gpuclust.distances.metric import as_metric, prepare
from gpuclust.distances.space import MatrixSpace, PointSpace, Space
from gpuclust.estimator import Model, abilities, findings
from gpuclust.metrics.labels import as_codes, require_labels
from gpuclust.metrics.scoring import KEPT_CELLS, open_space
from gpuclust.metrics.silhouette import silhouette_widths
from gpuclust.ops.choice import back_end
from gpuclust.ops.plan import Job
from gpuclust.ops.records import Array
from gpuclust.sampling.clustering import core

_STRIPE = 256


@dataclass
class MixedSpace(Space):
    """The root of squared differences of numbers plus weighted mismatches of categories."""

    parts: list[PointSpace]

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, n=len(rows), parts=[part.take(rows) for part in self.parts])

    def to(self, others: Self) -> Array:
        total, *rest = (x.to(y) for x, y in zip(self.parts, others.parts, strict=True))
        for block in rest:
            total += block
        total **= 0.5
        return total


def silhouettes(model: Model, X: Any, labels: Any, are_fitted: bool = True) -> np.ndarray:
    """The silhouette of each row of X, in the geometry of a fitted model.

    Only rows that `are_fitted`, and in that order, can be found in its embedding.
    """
    codes = as_codes(labels, "labels")
    embedded = open_embedding(model, len(codes)) if are_fitted else None
    with embedded or open_geometry(model, X) as space:
        require_labels(codes, space.n, "the silhouette")
        return silhouette_widths(space, codes)


def open_embedding(model: Model, n: int) -> AbstractContextManager[Space] | None:
    """Where a spectral model cut its n rows apart. It differs from one k to the next."""
    embedding = findings(model).embedding
    if embedding is None or embedding.shape[0] != n:
        return None
    return open_space(embedding, "euclidean", None, abilities(model).device or "auto")


def open_geometry(model: Model, X: Any) -> AbstractContextManager[Space]:
    """The rows of X under a fitted model's metric or cost, which is the same for every k."""
    model = core(model)
    can = abilities(model)
    device = can.device or "auto"
    params = can.metric_params or {}
    if can.input == "affinities":
        raise ValueError("affinities are no distances, so choose k by silhouette or stability")
    if can.metric is None:
        raise ValueError(
            f"{type(model).__name__} has no distances, so choose k by bic, aic, cv or stability"
        )
    if can.metric == "k-prototypes":
        table = learn_layout(X, can.categorical)[1]
        gammas = np.full(table.codes.shape[1], np.mean(findings(model).gamma))
        return _open_mixed(table, params["scale"], 1, gammas, device)
    if can.metric == "monothetic":
        return _open_monothetic(X, params, device)
    if can.input == "table" and can.metric == "hamming":
        X = learn_layout(X, "all")[1].codes
    return open_space(X, can.metric, can.metric_params, device)


def _open_monothetic(X: Any, params: dict[str, Any], device: str) -> AbstractContextManager[Space]:
    """Each column has variance 1, and a category counts as the indicators of its levels."""
    layout, table = learn_layout(X, params.get("categorical"))
    given = params.get("w")
    weights = np.ones(len(layout.columns)) if given is None else np.asarray(given, np.float64)
    impurities = np.array([1 - np.sum((np.bincount(c) / len(c)) ** 2) for c in table.codes.T])
    mismatches = 2 * weights[layout.categorical] / np.where(impurities > 0, impurities, np.inf)
    return _open_mixed(table, True, weights[layout.numeric], mismatches, device)


@contextmanager
def _open_mixed(
    table: Encoded, standardise: bool, weights: Any, mismatches: np.ndarray, device: str
) -> Iterator[Space]:
    """A missing number stands at the mean of its column."""
    numbers = np.ma.masked_invalid(table.numbers.astype(np.float64))
    (n, d) = table.numbers.shape
    if d:
        numbers = numbers - numbers.min(axis=0)  # exact zeros for a constant column
        numbers = numbers - numbers.mean(axis=0)
        numbers = np.sqrt(weights) * (numbers / numbers.std(axis=0) if standardise else numbers)
    columns = d + len(mismatches)
    job = Job("silhouette", n, columns, 8, n * n * columns, 32 * n * columns, "hamming")
    with back_end(np.empty(0), device, job) as ops:

        def part(name: str, values: np.ndarray, w: np.ndarray | None) -> PointSpace:
            metric = as_metric(name, values.shape[1], w=w)
            (points,) = prepare(metric, ops, Source(values, "X", None))
            points.unit *= 1 if w is None else float(w.sum())  # Hamming's is a share
            return PointSpace(ops, n, values, 1, points)

        parts = [part("sqeuclidean", numbers.filled(0) if d else np.zeros((n, 1)), None)]
        if mismatches.any():
            parts.append(part("hamming", table.codes, mismatches))
        space = MixedSpace(ops, n, np.empty(0), 1, parts)
        if n * n > KEPT_CELLS:
            yield space
            return
        # Computed once for all the candidates.
        matrix = ops.empty((n, n), parts[0].points.values)
        for start in range(0, n, _STRIPE):
            stripe = space.take(np.arange(start, stop := min(start + _STRIPE, n)))
            matrix[start:stop, :] = stripe.to(space)
        yield MatrixSpace(ops, n, space.kind, 1, matrix)
