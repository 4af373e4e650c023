"""From scores to a ranking, and whether its winner stands out."""

import numpy as np

from gpuclust.sampling.clustering import core
from gpuclust.selection.criteria import CRITERIA, Criteria, Criterion, ScoreCurve, Study
from gpuclust.selection.references import reference_for

STABLE = 0.8
_SCORED_ROWS = 4000  # enough to compare two silhouettes
_OVER_CHANCE = 0.05  # by which a silhouette must beat that of a table with no clusters
_REFERENCES = 4  # such tables
_FAR_OVER_CHANCE = 0.2  # a lead this wide over one of them spares the rest
_WITHOUT_CHANCE = 0.5  # the silhouette that is asked for where no such table can be drawn


def rank(study: Study, criteria: Criteria, scores: dict[str, ScoreCurve]) -> list[int]:
    """The candidates that can win, best first. With stability as a check, the stable ones lead."""
    name = criteria.names[0]
    sound = np.array([not candidate.degenerate for candidate in study.candidates])
    if not sound.any():
        raise ValueError(
            "every candidate is degenerate, so X may have too few distinct rows for these k_values"
            + "".join(f": {warning.message}" for warning in study.candidates[0].warned[:1])
        )
    able = sound & ~np.isnan(scores[name].values)
    if not able.any():
        raise ValueError(f"the {name} is undefined for every candidate; try other k_values")
    unstable = _unstable(criteria, scores)
    groups = able & ~unstable, able & unstable
    return [index for group in groups for index in _order(CRITERIA[name], scores[name], group)]


def judge(
    study: Study, criteria: Criteria, scores: dict[str, ScoreCurve], best: int, second: int | None
) -> tuple[bool, str]:
    """Whether the winner stands out, and a sentence that says so or why not."""
    rule = CRITERIA[criteria.names[0]]
    values = scores[criteria.names[0]].values
    ks = study.grid.ks
    kind = core(study.candidates[best].model).get_params().get("covariance_type")
    winner = f"k = {ks[best]}" + (f" with {kind} covariances" if kind else "")
    facts = f"{rule.title} {_number(values[best])}"
    if second is not None:
        facts += f", against {_number(values[second])} for k = {ks[second]}"
        if rule.errors and values[second] > values[best]:
            facts += ", a gain within the noise"
    doubt = _doubt(study, criteria, scores, best, second)
    if doubt:
        return False, f"No k stands out: {winner} does best ({facts}), but {doubt}."
    top = int(np.nanargmax(rule.sign * values))
    if rule.sign * (values[top] - values[best]) <= 0 or ks[top] == ks[best]:
        return True, f"{winner} stands out ({facts})."
    if study.candidates[top].degenerate:
        reason = "is degenerate"
    elif _unstable(criteria, scores)[top]:
        reason = "is unstable"
    else:
        reason = "gains no more than noise could give"
    return True, f"{winner} is the choice ({facts}); k = {ks[top]} scores better, but {reason}."


def _order(rule: Criterion, scores: ScoreCurve, among: np.ndarray) -> list[int]:
    """Take the winner of the rest, again and again. Candidates ascend in k and in parameters."""
    merits = rule.sign * scores.values
    left = np.flatnonzero(among)
    order = []
    slack = np.full((len(merits), len(merits)), rule.tie)
    if rule.errors and scores.pair_errors is not None:
        slack = rule.errors * scores.pair_errors
    while len(left):
        beaten = merits[left] > merits[left, None] + slack[np.ix_(left, left)]
        winner = left[~beaten.any(axis=1)][-1 if rule.tie else 0]
        order.append(int(winner))
        left = left[left != winner]
    return order


def _doubt(
    study: Study, criteria: Criteria, scores: dict[str, ScoreCurve], best: int, second: int | None
) -> str | None:
    name = criteria.names[0]
    ks = study.grid.ks
    rule = CRITERIA[name]
    values = scores[name].values
    k = ks[best]
    if k == 1:
        return "that is to say that the rows form no clusters"
    if values[best] < rule.least:
        return f"below {rule.least} that is no sign of clusters"
    if name in ("silhouette", "knee", "stability") and (
        doubt := _by_chance(study, criteria, scores, best)
    ):
        return doubt
    unstable = _unstable(criteria, scores)
    if unstable[best]:
        return (
            f"its clusters change with the rows (stability {scores['stability'].values[best]:.2f})"
        )
    if second is None:
        return "it has no rival"
    if rule.lead and not unstable[second] and abs(values[best] - values[second]) < rule.lead:
        return f"k = {ks[second]} is about as good"
    if k == ks[-1]:
        return "it is the largest k that was tried"
    if k == ks[0] > rule.lowest_k:
        return "it is the smallest k that was tried"
    return None


def _by_chance(
    study: Study, criteria: Criteria, scores: dict[str, ScoreCurve], best: int
) -> str | None:
    """A cloud with no clusters has a best silhouette too, may have a knee, and can be stable."""
    draw = reference_for(study.grid.estimator, study.given)
    known = scores.get("silhouette")
    if draw is None:
        weak = known is not None and known.values[best] <= _WITHOUT_CHANCE
        return f"a silhouette up to {_WITHOUT_CHANCE} may be chance" if weak else None
    scored = np.sort(criteria.rng.choice(study.n, min(study.n, _SCORED_ROWS), replace=False))
    own = known.values[best] if known else study.silhouettes([best], scored)[0]
    for _ in range(_REFERENCES):
        reference = Study(study.grid.only(best), draw(criteria.rng), lambda steps: None)
        (chance,) = reference.silhouettes([0], scored)
        if own < chance + min(_OVER_CHANCE, chance / 4):
            theirs = _number(chance)
            return f"random rows have a silhouette of {theirs}, to these rows' {_number(own)}"
        if own > chance + _FAR_OVER_CHANCE:
            break
    return None


def _unstable(criteria: Criteria, scores: dict[str, ScoreCurve]) -> np.ndarray:
    if "stability" in criteria.names[1:]:
        return scores["stability"].values < STABLE
    return np.zeros(len(scores[criteria.names[0]].values), bool)


def _number(value: float) -> str:
    return f"{value:,.1f}" if abs(value) >= 100 else f"{value:.3f}"
