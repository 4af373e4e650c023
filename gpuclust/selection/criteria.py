"""The criteria: each turns one set of fits into a score for every candidate."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuclust.data.levels import expecting_new_levels
from gpuclust.metrics.agreement import adjusted_rand
from gpuclust.metrics.silhouette import silhouette_widths
from gpuclust.ops.transfer import to_numpy
from gpuclust.progress import Advance
from gpuclust.selection.candidates import Grid, core, count_rows, some_rows
from gpuclust.selection.geometry import open_embedding, open_geometry
from gpuclust.selection.references import reference_for

_RESAMPLES = {"cv": 5, "gap": 20, "stability": 10}
_LEAST_COST = 1e-24  # as a share of the greatest, so that a perfect fit has a logarithm


class Scores(NamedTuple):
    values: np.ndarray  # (candidates,); NaN where the criterion has no meaning
    errors: np.ndarray | None = None  # their standard errors
    pair_errors: np.ndarray | None = None  # (candidates, candidates): those of their differences


class Study:
    """The candidates' fits to one table, and what several criteria want of them."""

    def __init__(self, grid: Grid, X: Any, advance: Advance) -> None:
        self.grid = grid
        self.given = X
        self.advance = advance
        self.X = grid.placed(X)
        self.n = count_rows(X)
        self.candidates = grid.fit(self.X, advance)
        self.known_costs: np.ndarray | None = None

    def silhouettes(self, which: Sequence[int], scored: np.ndarray | None = None) -> np.ndarray:
        """The means, for some candidates, over the scored rows or over all."""
        values = np.full(len(which), np.nan)
        shared = None
        with ExitStack() as stack:
            for index, candidate in enumerate(self.candidates[i] for i in which):
                codes = candidate.codes
                if 0 < codes.max() < self.n - 1:
                    if own := open_embedding(candidate.model, self.n):
                        with own as space:
                            values[index] = silhouette_widths(space, codes, scored).mean()
                    else:
                        shared = shared or stack.enter_context(self._geometry())
                        values[index] = silhouette_widths(shared, codes, scored).mean()
                self.advance(1)
        return values

    def costs(self) -> np.ndarray:
        """The estimator's own cost, or else the pooled distances within its clusters."""
        if self.known_costs is None and self.has_inertia:
            self.known_costs = np.array([self._inertia(c.model) for c in self.candidates])
        if self.known_costs is None:
            with self._geometry() as space:
                self.known_costs = np.array([space.within(c.codes) for c in self.candidates])
        return self.known_costs

    def log_costs(self) -> np.ndarray:
        """A mixture's cost, minus its mean log-density, is a logarithm already."""
        if hasattr(core(self.grid.estimator), "bic"):
            return np.array([-core(c.model).score(self.X) for c in self.candidates])
        costs = self.costs()
        return np.log(np.maximum(costs, _LEAST_COST * costs.max() or 1))

    @property
    def has_inertia(self) -> bool:
        return hasattr(core(self.candidates[0].model), "inertia_")

    def _geometry(self) -> Any:
        return open_geometry(self.candidates[0].model, self.X)

    def _inertia(self, model: Any) -> float:
        return float(model.inertia_ if core(model) is model else -core(model).score(self.X))


@dataclass(frozen=True)
class Plan:
    """What is asked of `select_k`."""

    names: list[str]  # the first decides
    n_resamples: int | None
    rng: np.random.Generator

    def resamples(self, name: str) -> int:
        return (self.n_resamples or _RESAMPLES[name]) if name in _RESAMPLES else 0

    def rounds(self) -> int:
        """How often every candidate is fitted or measured."""
        return 1 + sum(self.resamples(name) + (name == "silhouette") for name in self.names)


def as_criteria(criterion: Any, estimator: Any, X: Any) -> list[str]:
    """Check the names, and refuse what the estimator cannot give before anything is fitted."""
    model = core(estimator)
    several = isinstance(criterion, Iterable)
    asked = list(criterion) if several and not isinstance(criterion, str) else [criterion]
    usual = "bic" if hasattr(model, "bic") else "silhouette"
    if not asked or not all(
        isinstance(name, str) and name in ("auto", *CRITERIA) for name in asked
    ):
        raise ValueError(
            f"criterion must be auto, {', '.join(CRITERIA)}, or a list of them; got {criterion!r}"
        )
    names = list(dict.fromkeys(usual if name == "auto" else name for name in asked))
    for name in names:
        if name in ("bic", "aic", "cv") and not hasattr(model, "bic"):
            raise ValueError(
                f"{name} needs a likelihood, which mixtures have but {type(model).__name__} has "
                "not; use silhouette, knee, gap or stability"
            )
    if "gap" in names and reference_for(estimator, X) is None:
        raise ValueError(
            "the gap statistic draws uniform rows like those of X, which it cannot do for "
            f"distances, objects, sparse rows or mixtures that are not Gaussian; use {usual}"
        )
    return names


def least_rows(plan: Plan, k: int) -> int:
    """That leave k rows for every fit."""
    folds = plan.resamples("cv") if "cv" in plan.names else 0
    return max(
        k * (2 if "stability" in plan.names else 1),
        max(folds, -(-k * folds // (folds - 1))) if folds else 0,
    )


def _bic(study: Study, plan: Plan) -> Scores:
    return Scores(np.array([core(c.model).bic(study.X) for c in study.candidates]))


def _aic(study: Study, plan: Plan) -> Scores:
    return Scores(np.array([core(c.model).aic(study.X) for c in study.candidates]))


def _cross_validation(study: Study, plan: Plan) -> Scores:
    """The mean log-density of each row under a fit to the other folds."""
    grid = study.grid
    count = plan.resamples("cv")
    folds = plan.rng.permutation(study.n) % count
    densities = np.empty((len(grid.ks), study.n))
    for fold in range(count):
        held, kept = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        test, train = (some_rows(study.X, rows, grid.estimator) for rows in (held, kept))
        for row, candidate in zip(densities, grid.fit(train, study.advance), strict=True):
            with expecting_new_levels():
                row[held] = to_numpy(core(candidate.model).score_samples(test))
    return _with_errors(densities.mean(axis=1), densities, 1 / study.n)


def _silhouette(study: Study, plan: Plan) -> Scores:
    return Scores(study.silhouettes(range(len(study.candidates))))


def _knee(study: Study, plan: Plan) -> Scores:
    """How far the cost lies below the chord between its ends, with both axes logarithmic.

    Cutting a cloud that has no clusters lowers the cost like a power of k, which is a straight
    line there.
    """
    curve = study.log_costs()
    usable = np.flatnonzero([not candidate.degenerate for candidate in study.candidates])
    logs = np.log(study.grid.ks)
    ends = usable[[0, -1]] if len(usable) else [0, -1]
    depths = np.interp(logs, logs[ends], curve[ends]) - curve
    return Scores(np.where((logs > logs[ends[0]]) & (logs < logs[ends[1]]), depths, np.nan))


def _gap(study: Study, plan: Plan) -> Scores:
    """How far the logarithm of the cost lies below that of tables with no clusters."""
    draw = reference_for(study.grid.estimator, study.given)
    count = plan.resamples("gap")
    assert draw
    own = study.log_costs()
    chance = np.stack(
        [Study(study.grid, draw(plan.rng), study.advance).log_costs() for _ in range(count)], axis=1
    )
    return _with_errors(chance.mean(axis=1) - own, chance, 1 + 1 / count)


def _stability(study: Study, plan: Plan) -> Scores:
    """The adjusted Rand index between the fit to all rows and fits to random halves of them."""
    grid = study.grid
    count = plan.resamples("stability")
    agreements = np.full((len(grid.ks), count), np.nan)
    for column in agreements.T:
        rows = np.sort(plan.rng.choice(study.n, -(-study.n // 2), replace=False))
        halves = grid.fit(some_rows(study.X, rows, grid.estimator), study.advance)
        for index, (whole, half) in enumerate(zip(study.candidates, halves, strict=True)):
            if whole.codes.max() > 0:  # one cluster agrees with itself whatever the rows
                column[index] = adjusted_rand(whole.labels[rows], half.labels)
    return Scores(agreements.mean(axis=1), agreements.std(axis=1, ddof=1) / np.sqrt(count))


def _with_errors(values: np.ndarray, draws: np.ndarray, factor: float) -> Scores:
    """All candidates meet the same draws, so their differences vary less than they do."""
    covariances = factor * np.atleast_2d(np.cov(draws))
    variances = np.diag(covariances)
    pairs = np.maximum(variances[:, None] + variances - 2 * covariances, 0)
    return Scores(values, np.sqrt(variances), np.sqrt(pairs))


CRITERIA: dict[str, Callable[[Study, Plan], Scores]] = {
    "bic": _bic,
    "aic": _aic,
    "cv": _cross_validation,
    "silhouette": _silhouette,
    "knee": _knee,
    "gap": _gap,
    "stability": _stability,
}
