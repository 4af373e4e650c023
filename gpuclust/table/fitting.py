"""Fit an estimator to an encoded table, or to a sample of it."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from gpuclust.data.arguments import as_generator
from gpuclust.sampling.clustering import SampledClustering
from gpuclust.sampling.rows import sample_rows
from gpuclust.table.columns import Columns
from gpuclust.table.features import CODES, MIXED, Encoding
from gpuclust.table.options import Options
from gpuclust.table.prediction import MOST_LANDMARKS, Landmarks, choose_landmarks, membership


class Fit(NamedTuple):
    estimator: Any
    labels: np.ndarray  # of all rows, in the estimator's numbering
    sample: np.ndarray | None  # the rows that the estimator saw, unless that is all
    landmarks: Landmarks | None


def fit_rows(model: Any, X: np.ndarray, encoding: Encoding, options: Options) -> Fit:
    rng, size = as_generator(options.random_state), sample_count(options, len(X))
    try:
        if not hasattr(model, "predict"):
            return _fit_with_landmarks(model, X, size, encoding, rng)
        if size == len(X):
            return Fit(model, model.fit_predict(X), None, None)
        sampled = SampledClustering(model, size, random_state=rng).fit(X)
        return Fit(sampled.estimator_, sampled.labels_, sampled.sample_indices_, None)
    except MemoryError as error:
        need = str(error).split(". ")[0] or "out of memory"
        ways = [options.spell("sample_size", "N")]
        if getattr(model, "method", None) == "fasterpam":
            ways.append(options.spell("variant", "clara"))
        raise MemoryError(f"{need}. Use {' or '.join(ways)}.") from None


def _fit_with_landmarks(
    model: Any, X: np.ndarray, size: int, encoding: Encoding, rng: np.random.Generator
) -> Fit:
    """For the methods that have no rule for further rows."""
    if size == len(X):
        labels = model.fit_predict(X)
        return Fit(model, labels, None, choose_landmarks(model, X, MOST_LANDMARKS, rng))
    # They take no weights either, so a sample that favoured remote rows would mislead them.
    codes = {MIXED: encoding.code_positions, CODES: "all"}.get(encoding.form)
    sample = sample_rows(
        X, size, probabilities="equal", categorical=codes, random_state=rng
    ).indices
    landmarks = choose_landmarks(model.fit(X[sample]), X[sample], size, rng)
    labels = membership(model, landmarks, X).labels
    labels[sample] = model.labels_  # equal rows may lie in different clusters
    return Fit(model, labels, sample, landmarks)


def warn_of_ties(model: Any, k: int) -> None:
    tree = getattr(model, "linkage_matrix_", None)
    if tree is not None and not tree[len(tree) + 1 - k :, 2].all():
        warnings.warn("rows at distance 0 are split between clusters", stacklevel=3)


def sample_count(options: Options, n: int) -> int:
    """How many of n rows the estimator sees."""
    size = options.sample_size or n
    return min(int(size), n) if size >= 1 else max(2, round(size * n))


def check_cluster_count(options: Options, n: int) -> None:
    size = sample_count(options, n)
    if options.candidates is None and options.height is None and options.n_clusters > size:
        raise ValueError(
            f"{options.spell('n_clusters')} is {options.n_clusters:,}, but the "
            f"{'table' if size == n else 'sample'} has only {size:,} rows"
        )


def check_rows(X: np.ndarray, table: Columns, metric: str | None) -> None:
    """Name the line, where the estimator could only name the row of the matrix."""
    if metric not in ("cosine", "correlation"):
        return
    level, word = (0, "0") if metric == "cosine" else (X[:, :1], "the same")
    flat = np.equal(X, level).all(axis=1)
    if flat.any():
        raise ValueError(
            f"{table.place(int(flat.argmax()))} is {word} in every clustered column, "
            f"so it has no {metric} distance; choose another metric"
        )
