"""Fit an estimator for several numbers of clusters, and say which does best."""

import copy
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.data.arguments import as_count, as_generator
from gpuclust.data.frames import from_arrow
from gpuclust.data.labels import count_labels
from gpuclust.estimator import Model
from gpuclust.progress import progress_bar
from gpuclust.sampling.clustering import core
from gpuclust.selection.candidates import count_rows, new_grid, some_rows
from gpuclust.selection.criteria import CRITERIA, Criteria, ScoreCurve, Study, as_criteria
from gpuclust.selection.verdict import judge, rank


@dataclass(frozen=True, repr=False, eq=False)
class Selection:
    """What `select_k` found; its docstring describes the fields."""

    best_k: int
    best_estimator: Any  # of the class that was given
    runner_up: int | None
    criterion: str
    clear: bool
    message: str
    table: pd.DataFrame
    labels: dict[int, np.ndarray]
    rows: np.ndarray | None
    n_rows: int

    def __repr__(self) -> str:
        hidden = [
            name for name in ("degenerate", "note") if not self.table[name].astype(bool).any()
        ]
        shown = self.table.drop(columns=hidden).to_string(index=False, max_colwidth=50)
        return f"{self.message}\n{shown}"


def select_k(
    estimator: Model,
    X: Any,
    k_values: Any,
    criterion: Any = "auto",
    *,
    covariance_types: Any = None,
    sample_size: int | None = None,
    refit: bool = True,
    n_resamples: int | None = None,
    random_state: Any = None,
    verbose: bool = False,
) -> Selection:
    """Choose the number of clusters, and say whether the data makes that choice clear.

    Parameters
    ----------
    estimator : clustering estimator
        Clones are fitted, on its `device`, with each k as `n_clusters` or `n_components`.
        An `n_init` that was left at its default becomes 10. A hierarchy is built once.
    X : whatever the estimator's `fit` takes
    k_values : whole numbers, such as range(1, 11)
    criterion : {"auto", "bic", "aic", "cv", "silhouette", "knee", "gap", "stability"} or a list
        "auto" is BIC for mixtures, and otherwise the silhouette under the estimator's own metric
        or cost. Of a list, all go into the table and the first decides; a later "stability" keeps
        an unstable k from winning over a stable one.
    covariance_types : "all" or a list of names, optional
        For `GaussianMixture`: try each of these with each k. "all" is scikit-learn's four.
    sample_size : int, optional
        Search on this many random rows.
    refit : bool
        After a search on a sample, fit the winner to all rows.
    n_resamples : int, optional
        Folds for "cv" (5), tables with no clusters for "gap" (20), halves for "stability" (10).
    random_state : int, Generator or RandomState, optional
        Seeds the resampling, and the clones too unless the estimator has a seed of its own.
    verbose : bool
        Show a progress bar.

    Returns
    -------
    best_k : int
    best_estimator : the fitted winner
    runner_up : int or None
        The best other k.
    clear : bool
        False if no k stands out.
    message : str
        The verdict and its reason.
    table : DataFrame
        A row for each candidate: `k`, each criterion, any standard errors and `cost`, the size of
        the `smallest` cluster, whether it is `degenerate`, its `rank`, and its warnings as `note`.
    criterion, labels, rows, n_rows
        The criterion that decided; each k's labels; the sampled rows or None; and their number.

    Examples
    --------
    >>> from gpuclust import KMeans
    >>> X = np.r_[0:10, 100:110, 200:210][:, None]
    >>> found = select_k(KMeans(), X, range(2, 7), random_state=0)
    >>> found.best_k, found.runner_up, found.clear
    (3, 4, True)
    """
    X = from_arrow(X)
    rng = as_generator(random_state)
    n = count_rows(X)
    grid = new_grid(estimator, k_values, covariance_types, rng)
    size = n if sample_size is None else min(n, as_count(sample_size, "sample_size"))
    rows = None if size == n else np.sort(rng.choice(n, size, replace=False))
    searched = X if rows is None else some_rows(X, rows, grid.estimator)
    resamples = None if n_resamples is None else as_count(n_resamples, "n_resamples", 2)
    criteria = Criteria(as_criteria(criterion, grid.estimator, searched), resamples, rng)
    criteria.check_range(grid.ks, size)

    with progress_bar("Choosing k", criteria.rounds() * len(grid.ks), verbose) as advance:
        study = Study(grid, searched, advance)
        scores = {name: CRITERIA[name].score(study, criteria) for name in criteria.names}
        order = rank(study, criteria, scores)
        best = order[0]
        ks = grid.ks
        second = next((index for index in order if ks[index] != ks[best]), None)
        clear, message = judge(study, criteria, scores, best, second)
        winner = study.candidates[best]
        moved = study.X is not searched
        model = winner.model
        final = X if refit else searched
        # Only a fit to the input itself has its columns' names.
        if final is not searched or (moved and not isinstance(X, np.ndarray | list)):
            (winner,) = grid.only(best).fit(final, lambda steps: None)
            model = winner.model
        elif moved:
            model = copy.copy(model)  # which has NumPy arrays, as after pickling

    for warning in winner.warned:
        warnings.warn(warning.message, stacklevel=2)
    if rows is not None:
        message = f"{message[:-1]}; judged on {size:,} of {n:,} rows."
    unranked = [index for index in range(len(ks)) if index not in order]
    labels = {ks[index]: study.candidates[index].labels for index in (order + unranked)[::-1]}
    return Selection(
        ks[best], model, None if second is None else ks[second], criteria.names[0], clear, message,
        _table(study, scores, order), dict(sorted(labels.items())), rows, size,
    )  # fmt: skip


def _table(study: Study, scores: dict[str, ScoreCurve], order: list[int]) -> pd.DataFrame:
    candidates = study.candidates
    table = pd.DataFrame({"k": study.grid.ks})
    kinds = [core(c.model).get_params().get("covariance_type") for c in candidates]
    if kinds[0]:
        table["covariance_type"] = kinds
    for name, (values, errors, _) in scores.items():
        table[name] = values
        if errors is not None:
            table[f"{name}_se"] = errors
    if study.has_cost or study.known_costs is not None:
        table["cost"] = study.costs()
    table["smallest"] = [count_labels(candidate.codes, 1)[1:].min() for candidate in candidates]
    table["degenerate"] = [candidate.degenerate for candidate in candidates]
    table["rank"] = pd.Series(range(1, len(order) + 1), index=order, dtype="Int64")
    table["note"] = ["; ".join(str(w.message) for w in c.warned) for c in candidates]
    return table
