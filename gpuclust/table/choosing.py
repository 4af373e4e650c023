"""The number of clusters of a table, and whether it has clusters at all."""

import math
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.data.arguments import as_generator
from gpuclust.data.labels import count_labels
from gpuclust.data.rows import take_rows
from gpuclust.estimator import Model, abilities
from gpuclust.progress import progress_bar
from gpuclust.selection.candidates import new_grid
from gpuclust.selection.criteria import Study
from gpuclust.selection.search import Selection, select_k
from gpuclust.table.options import Options

CLEAR = "clear"
WEAK = "weak"
NONE = "none"

Row = dict[str, Any]

_ROWS = 3000
_ROWS_A_CLUSTER = 50
_HALVES = 5
_SHUFFLES = 2
_OVER_SHUFFLED = 0.02  # a smaller lead is within what one more shuffle would change
_FAIR = 0.25  # Kaufman and Rousseeuw's least silhouette for a structure of any substance
_LEAST_REST = 0.02  # the share of rows outside the largest cluster
_LEAST_REST_IN_DOUBT = 0.1
_HANDFUL = 5


def choose_k(
    model: Model, X: Any, n: int, owners: list[int], options: Options, verbose: bool
) -> Row | None:
    """The summary's "selection", or None if "auto" has too few different rows to try any k.

    X holds the table's n rows, or random ones. `owners` gives the table's column for each of X's.
    """
    rng = as_generator(options.random_state)
    ks = options.candidates or []
    size = min(len(X), options.sample_count(n), max(_ROWS, _ROWS_A_CLUSTER * ks[-1]))
    rows = X if size == len(X) else take_rows(X, np.sort(rng.choice(len(X), size, replace=False)))
    if not (ks := _feasible(ks, rows, options)):
        return None
    by_bic = abilities(model).has_likelihood
    criteria = ["bic", "silhouette"] if by_bic else ["silhouette", "stability"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the final fit gives those that matter
        found = select_k(
            model, rows, ks, criteria, n_resamples=_HALVES, random_state=rng, verbose=verbose
        )
        chance = {}
        if len(set(owners)) > 1:
            chance = _by_chance(model, rows, owners, ks, rng, verbose)

    table = [
        {
            "k": int(row["k"]),
            **{name: _number(row[name]) for name in criteria},
            **({"shuffled": chance.get(row["k"])} if chance else {}),
            "smallest": float(row["smallest"] / size),
        }
        for row in found.table.to_dict("records")
    ]
    (best, *others), passed_over = _ranked(found, table)
    structure, verdict = _verdict(found, best, passed_over, len(set(owners)) == 1)
    if "stability" in criteria and any(r["silhouette"] > best["silhouette"] + 1e-3 for r in others):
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


def _feasible(ks: list[int], rows: Any, options: Options) -> list[int]:
    """A cluster for every row or every distinct value would score perfectly, and say nothing."""
    n = len(rows)
    most = n // 2
    if options.is_auto:
        distinct = len(pd.DataFrame(rows).drop_duplicates())
        most = min(most, max(2, n // 3), distinct, max(4, distinct // 2))
    elif ks[-1] > most:
        raise ValueError(
            f"there are too few rows to try {ks[-1]} clusters on halves of {n:,}; "
            f"give {options.spell('n_clusters')} one number"
        )
    return [k for k in ks if k <= most]


def _shuffled(rows: Any, owners: list[int], rng: np.random.Generator) -> Any:
    """Each column keeps its values and loses its ties to the others. Indicators move together."""
    orders = {owner: rng.permutation(len(rows)) for owner in dict.fromkeys(owners)}
    if isinstance(rows, pd.DataFrame):
        pairs = zip(rows.items(), owners, strict=True)
        return pd.DataFrame({name: own.to_numpy()[orders[c]] for (name, own), c in pairs})
    return np.column_stack([own[orders[c]] for own, c in zip(rows.T, owners, strict=True)])


def _by_chance(
    model: Model,
    rows: Any,
    owners: list[int],
    ks: list[int],
    rng: np.random.Generator,
    verbose: bool,
) -> dict[int, float | None]:
    """The best silhouette that each k reaches on a few shuffles."""
    scores = []
    with progress_bar("Trying shuffled columns", _SHUFFLES, verbose) as advance:
        for _ in range(_SHUFFLES):
            with suppress(ValueError):  # too few distinct rows are left, or one that has no angle
                grid = new_grid(model, ks, None, rng)
                shuffled = _shuffled(rows, owners, rng)
                scores.append(Study(grid, shuffled, lambda steps: None).silhouettes(range(len(ks))))
            advance(1)
    return dict(zip(ks, map(_number, np.fmax.reduce(scores)), strict=True)) if scores else {}


def _ranked(found: Selection, table: list[Row]) -> tuple[list[Row], Row | None]:
    """The candidates, best first; and the winner of `select_k`, if it has been passed over.

    Setting a few extreme rows apart gives a high silhouette to any table with a skewed column.
    """

    def is_trivial(row: Row) -> bool:
        sizes = count_labels(found.labels[row["k"]])[1:]
        rest = sizes.sum() - sizes.max()
        doubtful = rest < _HANDFUL or _beats_chance(row) is False
        least = _LEAST_REST_IN_DOUBT if doubtful else _LEAST_REST
        return found.criterion == "silhouette" and rest < least * found.n_rows

    order = [table[index] for index in found.table["rank"].dropna().sort_values().index]
    kept = [row for row in order if not is_trivial(row)] or order
    return kept, None if kept[0] is order[0] else order[0]


def _beats_chance(row: Row) -> bool | None:
    if row.get("shuffled") is None or row["silhouette"] is None:
        return None
    return bool(row["silhouette"] >= row["shuffled"] + _OVER_SHUFFLED)


def _verdict(
    found: Selection, best: Row, passed_over: Row | None, is_one_column: bool
) -> tuple[str, list[str]]:
    k = best["k"]
    own = best["silhouette"]
    beats = _beats_chance(best)
    clear = found.clear and not passed_over
    texts = [found.message]
    if passed_over:
        trivial = f"k = {passed_over['k']} only sets a few extreme rows apart"
        texts = [f"{trivial}; of the others, k = {k} does best."]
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
