"""Fit an estimator to an encoded table, or to a sample of it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from gpuclust.data.arguments import as_generator
from gpuclust.partition.kmeans import KMeans
from gpuclust.partition.kprototypes import KModes, KPrototypes
from gpuclust.sampling.clustering import SampledClustering
from gpuclust.table.columns import Columns
from gpuclust.table.options import Options
from gpuclust.table.prediction import MOST_LANDMARKS, Landmarks, choose_landmarks

_TRIAL_ROWS = 50_000
_TRIAL_ROWS_A_CLUSTER = 500
_LIGHTER_VARIANTS = {"fasterpam": "clara", "diana": "bisecting"}


class Fit(NamedTuple):
    estimator: Any
    labels: np.ndarray  # of all rows, in the estimator's numbering
    sample: np.ndarray | None  # the rows that the estimator saw, unless that is all
    landmarks: Landmarks | None
    trial_rows: int | None  # on which the starts were compared, unless that is all it saw
    sizes: np.ndarray


def fit_rows(model: Any, X: Any, options: Options) -> Fit:
    rng = as_generator(options.random_state)
    size = sample_count(options, len(X))
    trial_rows = _trial_count(model, options, size) if size == len(X) else None
    with explained_memory(model, options):
        if trial_rows:
            trial = SampledClustering(
                model, _TRIAL_ROWS, sampler="pivotal", refine=model.max_iter, random_state=rng
            ).fit(X)
            model = trial.estimator_.set_params(n_init=model.n_init)
            labels = trial.labels_
            sample = None
        elif size == len(X):
            labels = model.fit_predict(X)
            sample = None
        else:
            # Without weights, a sample that favours remote rows would distort the proportions.
            chances = "distance" if has_fit_parameter(model, "sample_weight") else "equal"
            sampled = SampledClustering(model, size, probabilities=chances, random_state=rng).fit(X)
            model = sampled.estimator_
            labels = sampled.labels_
            sample = sampled.sample_indices_
    landmarks = None
    if not hasattr(model, "predict"):
        seen, most = (X, MOST_LANDMARKS) if sample is None else (X[sample], size)
        landmarks = choose_landmarks(model, seen, most, rng)
    return Fit(model, labels, sample, landmarks, trial_rows, np.bincount(labels))


@contextmanager
def explained_memory(model: Any, options: Options) -> Iterator[None]:
    """Give the way out in the words of the table's options."""
    try:
        yield
    except MemoryError as error:
        need = str(error).split(". ")[0] or "out of memory"
        ways = [options.spell("sample_size", "N")]
        if lighter := _LIGHTER_VARIANTS.get(getattr(model, "method", "")):
            ways.append(options.spell("variant", lighter))
        raise MemoryError(f"{need}. Use {' or '.join(ways)}.") from None


def _trial_count(model: Any, options: Options, n: int) -> int | None:
    """On how many rows the starts are compared, if only the best is to run on all n.

    A sample ranks the starts as well as a large table does, and the result is a fixed point of
    Lloyd's algorithm on every row either way. Starts that the user asks for all see every row.
    """
    suits = (
        isinstance(model, KMeans | KModes | KPrototypes)
        and options.n_init is None
        and n >= 4 * _TRIAL_ROWS
    )
    return (
        _TRIAL_ROWS if suits and model.n_clusters <= _TRIAL_ROWS / _TRIAL_ROWS_A_CLUSTER else None
    )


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
