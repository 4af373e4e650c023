"""The silhouettes of tables that have the user's columns, but no segments."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gpuclust.data.rows import take_rows
from gpuclust.estimator import Model
from gpuclust.progress import progress_bar
from gpuclust.selection.candidates import new_grid
from gpuclust.selection.criteria import Study

LEAST_REST = 0.02  # the share of rows outside the largest cluster, below which they are outliers

_DRAWS = 2
_PEELINGS = 3


def of_shuffled_columns(
    model: Model,
    rows: Any,
    owners: list[int],
    ks: list[int],
    rng: np.random.Generator,
    verbose: bool,
) -> dict[int, float]:
    """The best that each k reaches, or NaN, when the columns lose their ties to each other."""
    best = np.full(len(ks), np.nan)
    with progress_bar("Trying shuffled columns", _DRAWS, verbose) as advance:
        for _ in range(_DRAWS):
            orders = {owner: rng.permutation(len(rows)) for owner in dict.fromkeys(owners)}
            best = np.fmax(best, _silhouettes(model, _reordered(rows, owners, orders), ks, rng))
            advance(1)
    return dict(zip(ks, best.tolist(), strict=True))


def of_one_population(
    model: Model, rows: Any, owners: list[int], k: int, rng: np.random.Generator
) -> float:
    """The best, or NaN, when the columns keep their correlations too: under a Gaussian copula.

    Any cloud whose columns correlate beats shuffled ones, since it is longer than it is wide.
    """
    scores = dict(_normal_scores(rows, owners))
    _, lengths, axes = np.linalg.svd(np.column_stack(list(scores.values())), full_matrices=False)
    best = np.nan
    for _ in range(_DRAWS):
        cloud = (rng.normal(size=(len(rows), len(lengths))) * lengths) @ axes
        orders = {
            owner: np.argsort(own, kind="stable")[drawn.argsort().argsort()]
            for (owner, own), drawn in zip(scores.items(), cloud.T, strict=True)
        }
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            (score,) = _silhouettes(model, _reordered(rows, owners, orders), [k], rng)
        best = np.fmax(best, score)
    return float(best)


def _normal_scores(rows: Any, owners: list[int]) -> Iterator[tuple[int, np.ndarray]]:
    """For each column of the table. Indicators are ordered along the table's longest axis."""
    ranks = pd.DataFrame(rows).rank().to_numpy()
    scores = np.nan_to_num(ndtri(ranks / (1 + np.count_nonzero(~np.isnan(ranks), axis=0))))
    scores -= scores.mean(axis=0)
    axis = np.linalg.svd(scores, full_matrices=False)[2][0]
    for owner in dict.fromkeys(owners):
        own = np.equal(owners, owner)
        yield owner, scores[:, own] @ axis[own] if own.sum() > 1 else scores[:, own][:, 0]


def _reordered(rows: Any, owners: list[int], orders: dict[int, np.ndarray]) -> Any:
    """Each column keeps its values. Indicators move together."""
    if isinstance(rows, pd.DataFrame):
        pairs = zip(rows.items(), owners, strict=True)
        return pd.DataFrame({name: own.to_numpy()[orders[c]] for (name, own), c in pairs})
    return np.column_stack([own[orders[c]] for own, c in zip(rows.T, owners, strict=True)])


def _silhouettes(model: Model, rows: Any, ks: list[int], rng: np.random.Generator) -> np.ndarray:
    """A k that only sets outliers apart would score near 1, so it is tried again without them."""
    scores = np.full(len(ks), np.nan)
    left = np.arange(len(ks))
    with suppress(ValueError):  # too few distinct rows are left, or one that has no angle
        for _ in range(_PEELINGS):
            study = Study(new_grid(model, np.take(ks, left), None, rng), rows, lambda steps: None)
            scores[left] = study.silhouettes(range(len(left)))
            rests = np.array([_outside_the_largest(one.labels) for one in study.candidates])
            is_trivial = rests.any(axis=1) & (rests.mean(axis=1) < LEAST_REST)
            if not is_trivial.any():
                break
            rows = take_rows(rows, np.flatnonzero(~rests[is_trivial].any(axis=0)))
            left = left[is_trivial]
    return scores


def _outside_the_largest(labels: np.ndarray) -> np.ndarray:
    names, sizes = np.unique(labels, return_counts=True)
    return np.asarray(labels != names[sizes.argmax()])
