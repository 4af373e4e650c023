"""The number of clusters of a table, and whether it has clusters at all."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.data.labels import NOISE, count_labels
from gpuclust.data.rows import take_rows
from gpuclust.estimator import Model, abilities
from gpuclust.selection.criteria import CRITERIA
from gpuclust.selection.search import Selection, select_k
from gpuclust.selection.verdict import STABLE
from gpuclust.table.chance import LEAST_REST, of_one_population, of_shuffled_columns
from gpuclust.table.fitting import Rows
from gpuclust.table.options import Options
from gpuclust.table.stability import Stability, stability_text
from gpuclust.table.weights import typical_rows

CLEAR = "clear"
WEAK = "weak"
NONE = "none"

Row = dict[str, Any]

_ROWS = 3000
_ROWS_A_CLUSTER = 50
_HALVES = 5
_OVER_SHUFFLED = 0.02  # a smaller lead is within what one more shuffle would change
_FAIR = 0.25  # Kaufman and Rousseeuw's least silhouette for a structure of any substance
_LEAST_REST_IN_DOUBT = 0.1
_HANDFUL = 5
_MOST_ASIDE = 0.05


def choose_k(
    build: Callable[[Options, int], Model],
    table_rows: Rows,
    owners: list[int],
    least: int | None,
    options: Options,
    verbose: bool,
) -> Row | None:
    """The summary's "selection", or None if "auto" has too few different rows to try any k.

    `owners` gives the table's column for each encoded one, and `least` the smallest size of a
    segment. The search has a seed of its own, so that k belongs to the table and not to the user's.
    """
    rng = np.random.default_rng(0)
    ks = options.candidates or []
    n = len(table_rows)
    X = table_rows.encoded
    most = min(options.sample_count(n), max(_ROWS, _ROWS_A_CLUSTER * ks[-1]))
    rows = take_rows(X, typical_rows(len(X), most, table_rows.weights, rng))
    size = len(rows)
    model = build(replace(options, n_clusters=ks[0], random_state=0), options.sample_count(n))
    if not (ks := _feasible(ks, rows, options)):
        return None
    by_bic = abilities(model).has_likelihood
    criteria = ["bic", "silhouette"] if by_bic else ["silhouette", "stability"]
    least_share = (least or 0) / n
    search = partial(select_k, n_resamples=_HALVES, random_state=rng, verbose=verbose)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the final fit warns
        found = search(model, rows, ks, criteria)
        aside = _in_small_clusters(found.labels[found.best_k], least_share)
        if 0 < aside.mean() <= _MOST_ASIDE:  # as the final fit will set them aside
            rest = take_rows(rows, np.flatnonzero(~aside))
            if fewer := [k for k in ks if k <= min(len(rest) // 2, _distinct(rest))]:
                rows = rest
                ks = fewer
                found = search(model, rows, ks, criteria)
        chance = {}
        if len(set(owners)) > 1:
            chance = of_shuffled_columns(model, rows, owners, ks, rng, verbose)

    table = [
        {
            "k": int(row["k"]),
            **{name: _number(row[name]) for name in criteria},
            **({"shuffled": _number(chance[row["k"]])} if chance else {}),
            "smallest": float(row["smallest"] / len(rows)),
        }
        for row in found.table.to_dict("records")
    ]
    (best, *others), passed_over = _ranked(found, table, least_share)
    is_by_ratio = False
    if (options.scale, options.method) == ("auto", "kmeans"):
        for row, k, cost in zip(table, found.table["k"], found.table["cost"], strict=True):
            row["variance_ratio"] = _variance_ratio(rows, cost, k)
        if not _has_a_lead(best, others, ks[-1]):
            first, *others = sorted([best, *others], key=_by_ratio)
            is_by_ratio = first is not best
            best = first
        if is_by_ratio:
            reason = f"{passed_over.partition(';')[0]}. " if passed_over else ""
            passed_over = (
                f"{reason}The silhouette singles out no k, so k = {best['k']} is chosen by its "
                "ratio of the variance between segments to that within."
            )
    structure, verdict = _verdict(found, best, passed_over, len(set(owners)) == 1)
    if structure == CLEAR:
        one = of_one_population(model, rows, owners, best["k"], rng)
        if best["silhouette"] < one + _OVER_SHUFFLED:
            structure = WEAK
            verdict = [
                f"k = {best['k']} does best, but does not stand out.",
                f"Its silhouette is {best['silhouette']:.3f}, against {one:.3f} for one population "
                "with such columns and correlations: the segments may be slices of a continuum.",
            ]
    higher = (row["silhouette"] > best["silhouette"] + 1e-3 for row in others)
    if "stability" in criteria and not is_by_ratio and any(higher):
        verdict.append("Any other k with a higher silhouette is too unstable to be chosen.")
    words = "BIC" if by_bic else " and ".join(criteria)
    scope = f", on {size:,} random rows of {n:,}" if size < n else ""
    return {
        "best": best["k"],
        "runner_up": others[0]["k"] if others else None,
        "criterion": criteria[0],
        "rows": size,
        "structure": structure,
        "heading": f"The number of clusters, by {words}{scope}",
        "table": table,
        "verdict": verdict,
    }


def with_stability(selection: Row, refits: Stability | None) -> Row:
    """The verdict ends on whether other seeds agree, and is never clear if they do not."""
    if refits is None:
        return selection
    structure = selection["structure"]
    if structure == CLEAR and not refits.record["stable"]:
        structure = WEAK
    verdict = [*selection["verdict"], stability_text(refits.record)]
    return selection | {"structure": structure, "verdict": verdict}


def _in_small_clusters(labels: np.ndarray, least_share: float) -> np.ndarray:
    sizes = count_labels(labels)[labels - NOISE]
    return np.asarray((sizes < least_share * len(labels) - 1e-6) & (labels != NOISE))


def _distinct(rows: Any) -> int:
    return len(pd.DataFrame(rows).drop_duplicates())


def _feasible(ks: list[int], rows: Any, options: Options) -> list[int]:
    """A cluster for every row or every distinct value would score perfectly, and say nothing."""
    n = len(rows)
    most = n // 2
    if options.is_auto:
        distinct = _distinct(rows)
        most = min(most, max(2, n // 3), distinct, max(4, distinct // 2))
    elif ks[-1] > most:
        raise ValueError(
            f"there are too few rows to try {ks[-1]} clusters on halves of {n:,}; "
            f"give {options.spell('n_clusters')} one number"
        )
    return [k for k in ks if k <= most]


def _ranked(found: Selection, table: list[Row], least_share: float) -> tuple[list[Row], str | None]:
    """The candidates, best first; and why the winner of `select_k` is passed over, if it is.

    Setting a few extreme rows apart gives a high silhouette to any table with a skewed column.
    """

    def is_trivial(row: Row) -> bool:
        sizes = count_labels(found.labels[row["k"]])[1:]
        rest = sizes.sum() - sizes.max()
        doubtful = rest < _HANDFUL or _beats_chance(row) is False
        least = _LEAST_REST_IN_DOUBT if doubtful else LEAST_REST
        return found.criterion == "silhouette" and rest < least * found.n_rows

    order = [table[index] for index in found.table["rank"].dropna().sort_values().index]
    kept = [row for row in order if not is_trivial(row)] or order
    kept = [row for row in kept if row["smallest"] >= least_share - 1e-9] or kept
    if kept[0] is order[0]:
        return kept, None
    fault = "has a segment that is too small"
    if is_trivial(order[0]):
        fault = "only sets a few extreme rows apart"
    return kept, f"k = {order[0]['k']} {fault}; of the others, k = {kept[0]['k']} does best."


def _has_a_lead(best: Row, others: list[Row], last_k: int) -> bool:
    """Where segments overlap the silhouette is nearly flat, and its peak is an accident."""
    own = best["silhouette"]
    rivals = (row["silhouette"] for row in others if _is_stable(row))
    is_ahead = own >= max(rivals, default=0) + CRITERIA["silhouette"].lead
    return is_ahead and own >= _FAIR and _is_stable(best) and best["k"] < last_k


def _is_stable(row: Row) -> bool:
    return (row["stability"] or 0) >= STABLE


def _variance_ratio(rows: np.ndarray, cost: float, k: int) -> float | None:
    """Of Calinski and Harabasz (1974). None stands for infinity."""
    between = len(rows) * rows.var(axis=0).sum() - cost
    return _number(between / (k - 1) * (len(rows) - k) / cost) if cost else None


def _by_ratio(row: Row) -> tuple[bool, float]:
    ratio = row["variance_ratio"]
    return not _is_stable(row), -math.inf if ratio is None else -ratio


def _beats_chance(row: Row) -> bool | None:
    if row.get("shuffled") is None or row["silhouette"] is None:
        return None
    return bool(row["silhouette"] >= row["shuffled"] + _OVER_SHUFFLED)


def _verdict(
    found: Selection, best: Row, passed_over: str | None, is_one_column: bool
) -> tuple[str, list[str]]:
    k = best["k"]
    own = best["silhouette"]
    beats = _beats_chance(best)
    clear = found.clear and not passed_over
    texts = [passed_over or found.message]
    if beats is None:
        ranges = "With one column, segments are ranges of it, and skew alone can give this score."
        return WEAK, [*texts, ranges] if is_one_column else texts
    scores = f"Its silhouette is {own:.3f}, against {best['shuffled']:.3f} for shuffled columns"
    if beats and own < _FAIR and found.criterion == "silhouette":
        texts = texts if passed_over else [f"k = {k} does best, but does not stand out."]
        return WEAK, [*texts, f"{scores}: the columns go together, but the segments overlap."]
    if beats:
        return CLEAR if clear else WEAK, [*texts, f"{scores}: the columns go together."]
    if clear and own >= _FAIR:
        reason = "the segments show gaps or skew in single columns, and no more"
        return WEAK, [f"k = {k} does best.", f"{scores}: {reason}."]
    return NONE, [
        *(texts if passed_over else [f"k = {k} does best, but does not stand out."]),
        f"{scores}: there is no sign of natural clusters.",
        "The segments are only one way to divide the rows.",
    ]


def _number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
