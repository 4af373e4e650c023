"""Whether the segments come back when the seed and the rows change."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuclust.data.arguments import as_generator
from gpuclust.data.labels import NOISE, count_labels
from gpuclust.data.rows import take_rows
from gpuclust.estimator import Model, findings
from gpuclust.metrics.agreement import adjusted_rand
from gpuclust.ops.transfer import to_numpy
from gpuclust.selection.verdict import STABLE
from gpuclust.table.fitting import Rows, fit_weighted, weights_for
from gpuclust.table.options import Options

_REFITS = 5
_SHARE = 0.8  # of the rows, for each of them
_ROWS = 3000
_PAIRED_ROWS = 1000  # for the methods that compare all pairs
_ROWS_A_CLUSTER = 50
_CELLS = 500_000
_LEAST_ROWS = 10


class Stability(NamedTuple):
    record: dict[str, Any]  # as in the summary
    of_segments: np.ndarray  # NaN for one that no refit had rows of


def stability(
    build: Callable[[Options, int], Model], rows: Rows, labels: np.ndarray, options: Options
) -> Stability | None:
    """From a few refits, each with another seed on other rows. None if they would say nothing.

    A segment's is its mean Jaccard index with the most similar cluster of each (Hennig, 2007).
    """
    k = int(labels.max()) + 1
    usable = rows.positions
    size = _size(len(usable), rows, k, options)
    if k < 2 or size < max(_LEAST_ROWS, 2 * k):
        return None
    rng = as_generator(options.random_state)
    agreements = []
    overlaps = []
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for _ in range(_REFITS):
            some = np.sort(rng.choice(usable, size, replace=False))
            X = take_rows(rows.encoded, some)
            model = build(replace(options, random_state=int(rng.integers(2**31 - 1))), size)
            weights = None if rows.weights is None else rows.weights[some]
            with suppress(ValueError):  # these rows are too few, or too much alike
                fit_weighted(model, X, weights_for(model, weights, options))
                found = findings(model).labels
                again = to_numpy(model.predict(X) if found is None else found)
                agreements.append(adjusted_rand(labels[some], again))
                overlaps.append(_best_overlaps(labels[some], again, k))
    if not agreements:
        return None
    least = float(min(agreements))
    record = {
        "ari": float(np.mean(agreements)),
        "least_ari": least,
        "stable": least >= STABLE,
        "refits": len(agreements),
        "rows": size,
    }
    return Stability(record, np.ma.masked_invalid(overlaps).mean(axis=0).filled(np.nan))


def stability_text(record: dict[str, Any]) -> str:
    refits = f"{record['refits']} refits to {record['rows']:,} random rows"
    least = np.floor(100 * record["least_ari"]) / 100
    if record["stable"]:
        return f"Other seeds give the same segments (lowest ARI {least:.2f} in {refits})."
    return (
        "The segments are unstable: other seeds or rows can give different ones "
        f"(ARI as low as {least:.2f} in {refits})."
    )


def _size(usable: int, rows: Rows, k: int, options: Options) -> int:
    """Without a k, the method's own settings hold only for about as many rows: else 0."""
    most = _ROWS if options.recipe.streams else _PAIRED_ROWS
    most = max(min(most, _CELLS // rows.encoded.shape[1]), _ROWS_A_CLUSTER * k)
    share = int(_SHARE * usable)
    if not options.k:
        return share if len(rows) <= _ROWS and not options.sample_size else 0
    return min(share, most, options.sample_count(len(rows)))


def _best_overlaps(labels: np.ndarray, others: np.ndarray, k: int) -> np.ndarray:
    own = count_labels(labels, k)[1:]
    theirs = count_labels(others, 1)[1:]
    both = (labels != NOISE) & (others != NOISE)
    pairs, shared = np.unique([labels[both], others[both]], axis=1, return_counts=True)
    best = np.zeros(k)
    np.maximum.at(best, pairs[0], shared / (own[pairs[0]] + theirs[pairs[1]] - shared))
    return np.where(own > 0, best, np.nan)
