"""The criteria: each turns one set of fits into a score for every candidate."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from gpuclust.data.labels import NOISE
from gpuclust.data.levels import expecting_new_levels
from gpuclust.distances.space import Space
from gpuclust.estimator import Likelihood, Model, abilities, findings
from gpuclust.metrics.agreement import adjusted_rand
from gpuclust.metrics.silhouette import silhouette_widths
from gpuclust.ops.transfer import to_numpy
from gpuclust.progress import Advance
from gpuclust.sampling.clustering import core
from gpuclust.selection.candidates import Candidate, Grid, count_rows, some_rows
from gpuclust.selection.geometry import open_embedding, open_geometry
from gpuclust.selection.references import reference_for

_LEAST_COST = 1e-24  # as a share of the greatest, so that a perfect fit has a logarithm


class ScoreCurve(NamedTuple):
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
        self.has_cost = findings(core(self.candidates[0].model)).cost is not None
        self.known_costs: np.ndarray | None = None

    def silhouettes(self, which: Sequence[int], scored: np.ndarray | None = None) -> np.ndarray:
        """The means, for some candidates, over the scored rows or over all."""
        values = np.full(len(which), np.nan)
        shared = None
        with ExitStack() as stack:
            for index, candidate in enumerate(self.candidates[i] for i in which):
                codes = candidate.codes
                if 0 < codes.max() < np.count_nonzero(codes != NOISE) - 1:
                    if embedded := open_embedding(candidate.model, self.n):
                        with embedded as space:
                            values[index] = _mean_silhouette(space, codes, scored)
                    else:
                        if shared is None:
                            geometry = open_geometry(self.candidates[0].model, self.X)
                            shared = stack.enter_context(geometry)
                        values[index] = _mean_silhouette(shared, codes, scored)
                self.advance(1)
        return values

    def costs(self) -> np.ndarray:
        """The estimator's own cost, or else the pooled distances within its clusters."""
        if self.known_costs is None and self.has_cost:
            self.known_costs = np.array([self._cost(c.model) for c in self.candidates])
        if self.known_costs is None:
            with open_geometry(self.candidates[0].model, self.X) as space:
                parts = (_without_noise(space, c.codes) for c in self.candidates)
                self.known_costs = np.array([part.within(codes) for part, codes in parts])
        return self.known_costs

    def log_costs(self) -> np.ndarray:
        """A mixture's cost, minus its mean log-density, is a logarithm already."""
        if abilities(core(self.grid.estimator)).has_likelihood:
            return np.array([-core(c.model).score(self.X) for c in self.candidates])
        costs = self.costs()
        return np.log(np.maximum(costs, _LEAST_COST * costs.max() or 1))

    def _cost(self, model: Model) -> float:
        """A fit to a sample knows only that of the sample."""
        cost = findings(model).cost
        return float(-core(model).score(self.X) if cost is None else cost)


def _without_noise(space: Space, codes: np.ndarray) -> tuple[Space, np.ndarray]:
    kept = np.flatnonzero(codes != NOISE)
    return (space if len(kept) == len(codes) else space.take(kept)), codes[kept]


def _mean_silhouette(space: Space, codes: np.ndarray, scored: np.ndarray | None) -> float:
    if scored is not None:
        scored = np.flatnonzero(np.isin(np.flatnonzero(codes != NOISE), scored))
    return silhouette_widths(*_without_noise(space, codes), scored).mean()


class Criterion(NamedTuple):
    """How candidates are scored, and what it takes to win."""

    title: str
    score: Callable[[Study, "Criteria"], ScoreCurve]
    resamples: int = 0  # fits of each candidate beside the first, by default
    sign: int = 1  # 1 if higher is better
    lead: float = 0  # over the runner-up, that a winner needs in order to stand out
    least: float = -np.inf  # the score that it needs
    errors: float = 0  # standard errors by which a larger k must beat a smaller one
    tie: float = 0  # scores this close to the best tie with it, and the largest such k wins
    lowest_k: int = 1  # that the criterion can score


@dataclass(frozen=True)
class Criteria:
    """What is asked of `select_k`."""

    names: list[str]  # the first decides
    n_resamples: int | None
    rng: np.random.Generator

    def resamples(self, name: str) -> int:
        usual = CRITERIA[name].resamples
        return (self.n_resamples or usual) if usual else 0

    def rounds(self) -> int:
        """How often every candidate is fitted or measured."""
        return 1 + sum(self.resamples(name) + (name == "silhouette") for name in self.names)

    def check_range(self, ks: list[int], n: int) -> None:
        """Every fit, to a half or to all folds but one, needs k of the n rows."""
        k = ks[-1]
        needed = 2 * k if "stability" in self.names else k
        if "cv" in self.names:
            folds = self.resamples("cv")
            needed = max(needed, folds, -(-k * folds // (folds - 1)))
        if n < needed:
            raise ValueError(
                f"k_values reach {k}, for which {' and '.join(self.names)} would need {needed} "
                f"rows, but there are {n}"
            )
        if "knee" in self.names and not 3 <= len(ks) == len(set(ks)):
            raise ValueError("a knee needs at least three k_values, and only one covariance type")


def as_criteria(criterion: Any, estimator: Model, X: Any) -> list[str]:
    """Check the names, and refuse what the estimator cannot give before anything is fitted."""
    model = core(estimator)
    several = isinstance(criterion, Iterable)
    asked = list(criterion) if several and not isinstance(criterion, str) else [criterion]
    has_likelihood = abilities(model).has_likelihood
    usual = "bic" if has_likelihood else "silhouette"
    if not asked or not all(
        isinstance(name, str) and name in ("auto", *CRITERIA) for name in asked
    ):
        raise ValueError(
            f"criterion must be auto, {', '.join(CRITERIA)}, or a list of them; got {criterion!r}"
        )
    names = list(dict.fromkeys(usual if name == "auto" else name for name in asked))
    for name in names:
        if name in ("bic", "aic", "cv") and not has_likelihood:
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


def _bic(study: Study, criteria: Criteria) -> ScoreCurve:
    return ScoreCurve(np.array([_mixture(c).bic(study.X) for c in study.candidates]))


def _aic(study: Study, criteria: Criteria) -> ScoreCurve:
    return ScoreCurve(np.array([_mixture(c).aic(study.X) for c in study.candidates]))


def _mixture(candidate: Candidate) -> Likelihood:
    """`as_criteria` has refused any other model."""
    return cast(Likelihood, core(candidate.model))


def _cross_validation(study: Study, criteria: Criteria) -> ScoreCurve:
    """The mean log-density of each row under a fit to the other folds."""
    grid = study.grid
    count = criteria.resamples("cv")
    folds = criteria.rng.permutation(study.n) % count
    densities = np.empty((len(grid.ks), study.n))
    for fold in range(count):
        held = np.flatnonzero(folds == fold)
        test = some_rows(study.X, held, grid.estimator)
        train = some_rows(study.X, np.flatnonzero(folds != fold), grid.estimator)
        for row, candidate in zip(densities, grid.fit(train, study.advance), strict=True):
            with expecting_new_levels():
                row[held] = to_numpy(_mixture(candidate).score_samples(test))
    return _with_errors(densities.mean(axis=1), densities, 1 / study.n)


def _silhouette(study: Study, criteria: Criteria) -> ScoreCurve:
    return ScoreCurve(study.silhouettes(range(len(study.candidates))))


def _knee(study: Study, criteria: Criteria) -> ScoreCurve:
    """How far the cost lies below the chord between its ends, with both axes logarithmic.

    Cutting a cloud that has no clusters lowers the cost like a power of k, which is a straight
    line there.
    """
    curve = study.log_costs()
    usable = np.flatnonzero([not candidate.degenerate for candidate in study.candidates])
    logs = np.log(study.grid.ks)
    ends = usable[[0, -1]] if len(usable) else [0, -1]
    depths = np.interp(logs, logs[ends], curve[ends]) - curve
    return ScoreCurve(np.where((logs > logs[ends[0]]) & (logs < logs[ends[1]]), depths, np.nan))


def _gap(study: Study, criteria: Criteria) -> ScoreCurve:
    """How far the logarithm of the cost lies below that of tables with no clusters."""
    draw = reference_for(study.grid.estimator, study.given)
    count = criteria.resamples("gap")
    assert draw
    own = study.log_costs()
    references = (Study(study.grid, draw(criteria.rng), study.advance) for _ in range(count))
    chance = np.stack([reference.log_costs() for reference in references], axis=1)
    return _with_errors(chance.mean(axis=1) - own, chance, 1 + 1 / count)


def _stability(study: Study, criteria: Criteria) -> ScoreCurve:
    """The adjusted Rand index between the fit to all rows and fits to random halves of them."""
    grid = study.grid
    count = criteria.resamples("stability")
    agreements = np.full((len(grid.ks), count), np.nan)
    for column in agreements.T:
        rows = np.sort(criteria.rng.choice(study.n, -(-study.n // 2), replace=False))
        halves = grid.fit(some_rows(study.X, rows, grid.estimator), study.advance)
        for index, (whole, half) in enumerate(zip(study.candidates, halves, strict=True)):
            kept = whole.labels[rows] != NOISE
            if whole.codes.max() > 0 and kept.any():  # one cluster agrees with itself in any case
                column[index] = adjusted_rand(whole.labels[rows][kept], half.labels[kept])
    return ScoreCurve(agreements.mean(axis=1), agreements.std(axis=1, ddof=1) / np.sqrt(count))


def _with_errors(values: np.ndarray, draws: np.ndarray, factor: float) -> ScoreCurve:
    """All candidates meet the same draws, so their differences vary less than they do."""
    covariances = factor * np.atleast_2d(np.cov(draws))
    variances = np.diag(covariances)
    pairs = np.maximum(variances[:, None] + variances - 2 * covariances, 0)
    return ScoreCurve(values, np.sqrt(variances), np.sqrt(pairs))


# The limits on BIC and the silhouette are those of Kass and Raftery (1995), and of Kaufman and
# Rousseeuw (1990). The gap's errors are many because the smallest k meets all the others.
CRITERIA = {
    "bic": Criterion("BIC", _bic, sign=-1, lead=2),
    "aic": Criterion("AIC", _aic, sign=-1, lead=2),
    "cv": Criterion("held-out log-likelihood", _cross_validation, resamples=5, errors=2),
    "silhouette": Criterion("silhouette", _silhouette, lead=0.01, least=0.25, tie=1e-6, lowest_k=2),
    "knee": Criterion("depth of the knee", _knee, lead=0.02, least=0.1),
    "gap": Criterion("gap", _gap, resamples=20, errors=3.5),
    "stability": Criterion("stability", _stability, resamples=10, least=0.9, tie=0.005, lowest_k=2),
}
