"""Segments that are large enough to act on, and the extreme rows that would make smaller ones."""

import math
import warnings
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from gpuclust.data.labels import count_labels
from gpuclust.estimator import Model, abilities, cut, findings
from gpuclust.table.features import Encoding, Values
from gpuclust.table.fitting import Fit, Rows, fit_estimator
from gpuclust.table.options import Options

_USUAL_SHARE = 0.01
_OF_MEAN_SIZE = 0.25  # the most that is asked by default, which counts from 25 clusters on
_ROUNDS = 8
_MOST_ASIDE = 0.25
_DEEPER = 200  # cuts of a tree that are tried


class Sized(NamedTuple):
    fit: Fit
    rows: Rows  # that it was fitted to
    least: int | None  # the size that was asked of every segment, and that each has
    note: str | None  # on what could not be had


def least_size(options: Options, n: int, is_automatic: bool) -> int | None:
    """In rows: as asked, or by default. A cut at a given height has no default."""
    k = options.k or (options.candidates or [1])[0]
    if asked := options.least_rows(n):
        if k * asked > n:
            raise ValueError(
                f"{options.spell('min_size')} is {asked:,} rows, so {n:,} rows cannot make "
                f"{k:,} cluster{'s' * (k > 1)}"
            )
        return asked
    if not is_automatic or not (options.k or options.candidates):
        return None
    return max(1, min(max(2, math.ceil(_USUAL_SHARE * n)), int(_OF_MEAN_SIZE * n / k)))


def fit_large_enough(
    build: Callable[[Options], Model], rows: Rows, options: Options, least: int | None
) -> Sized:
    """The rows of small clusters are set aside and the rest are fitted again, until none is left.

    Every row then goes where a new row like it would. If that fails, a `min_size` that was asked
    for wins over k, and k wins over the default.
    """
    model = build(options)
    first = fit_estimator(model, rows, options)
    if least is None or abilities(model).marks_noise:
        return Sized(first, rows, None, None)
    fit = first
    asked = options.k
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the first fit gave them
        while not (found := _without_small_clusters(build, fit, rows, options, least)):
            if options.min_size is None or not options.k:
                note = f"the smallest cluster has {first.sizes.min():,} of {len(rows):,} rows"
                advice = "try fewer clusters, or another method"
                return Sized(first, rows, None, f"{note}, and no fit gave each {least:,}; {advice}")
            options = replace(options, n_clusters=_fewer(fit, least))
            fit = fit_estimator(build(options), rows, options)
    shortfall = f"{asked} clusters could not each have {least:,} rows, so there are {options.k}"
    return Sized(*found, least, None if options.k == asked else shortfall)


def _fewer(fit: Fit, least: int) -> int:
    """Halfway to the number of clusters that are large enough."""
    return int(len(fit.sizes) + np.count_nonzero(fit.sizes >= least)) // 2


def _without_small_clusters(
    build: Callable[[Options], Model], fit: Fit, rows: Rows, options: Options, least: int
) -> tuple[Fit, Rows] | None:
    k = len(fit.sizes)
    for _ in range(_ROUNDS):
        if not len(small := _small(fit, rows, options, least)):
            break
        model = build(options)
        if abilities(model).cuts and options.k and fit.seen is None:
            rows = rows.without(_peeled(model, rows.encoded, options.k, least))
        else:
            rows = rows.without_clusters(fit, small)
        if rows.share_aside > _MOST_ASIDE:
            return None
        fit = fit_estimator(model, rows, options)
    is_whole = len(fit.sizes) >= k or not options.k
    return (fit, rows) if is_whole and not len(_small(fit, rows, options, least)) else None


def _small(fit: Fit, rows: Rows, options: Options, least: int) -> np.ndarray:
    """The clusters' numbers. By default, a few rows are enough if they weigh as much as many."""
    sizes = fit.sizes
    if rows.weights is not None and options.min_size is None:
        masses = np.bincount(fit.placed["cluster"], rows.weights, len(sizes))
        sizes = np.maximum(sizes, masses / masses.sum() * len(rows))
    return np.flatnonzero(sizes < least)


def _peeled(model: Model, X: Any, k: int, least: int) -> np.ndarray:
    """The rows that a tree sheds before it has k large clusters. It may shed them one by one."""
    deepest = min(len(X) // 2, k + _DEEPER)
    tree = clone(model).set_params(n_clusters=deepest).fit(X)
    for depth in range(k, deepest + 1):
        labels = np.asarray(findings(cut(tree, depth)).labels)
        is_large = count_labels(labels)[1:] >= least
        if is_large.sum() >= k:
            break
    return np.asarray(~is_large[labels])


def extreme_rows(
    encoding: Encoding, values: Values, aside: np.ndarray | None
) -> tuple[np.ndarray, list[Hashable]]:
    """Those that have a wild cell or were set aside, the farthest first, and where each is so."""
    scalings = list(zip(encoding.numeric, encoding.scalings, strict=True))
    extreme = np.zeros(len(next(iter(values.values()))), bool) if aside is None else aside.copy()
    for name, scaling in scalings:
        if scaling.limits:
            extreme |= scaling.is_wild(values[name])
    rows = np.flatnonzero(extreme)
    farthest = np.zeros(len(rows))
    columns: list[Hashable] = [None, *encoding.numeric]
    where = np.zeros(len(rows), int)
    for c, (name, scaling) in enumerate(scalings, 1):
        gaps = np.abs(replace(scaling, limits=None, factor=1.0).apply(values[name][rows]))
        where[gaps > farthest] = c
        farthest = np.fmax(farthest, gaps)
    order = np.argsort(-farthest, kind="stable")
    return rows[order], [columns[c] for c in where[order]]
