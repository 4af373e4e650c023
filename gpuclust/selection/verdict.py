"""From scores to a ranking, and whether its winner stands out."""

from typing import NamedTuple

import numpy as np

from gpuclust.selection.candidates import core
from gpuclust.selection.criteria import Plan, Scores, Study
from gpuclust.selection.references import reference_for


class Rule(NamedTuple):
    title: str
    sign: int = 1  # 1 if higher is better
    lead: float = 0  # over the runner-up, that a winner needs in order to stand out
    least: float = -np.inf  # the score that it needs
    errors: float = 0  # standard errors by which a larger k must beat a smaller one
    tie: float = 0  # scores this close to the best tie with it, and the largest such k wins
    lowest_k: int = 1  # that the criterion can score


# The limits on BIC and the silhouette are those of Kass and Raftery (1995), and of Kaufman and
# Rousseeuw (1990). The gap's errors are many because the smallest k meets all the others.
RULES = {
    "bic": Rule("BIC", sign=-1, lead=2),
    "aic": Rule("AIC", sign=-1, lead=2),
    "cv": Rule("held-out log-likelihood", errors=2),
    "silhouette": Rule("silhouette", lead=0.01, least=0.25, tie=1e-6, lowest_k=2),
    "knee": Rule("depth of the knee", lead=0.02, least=0.1),
    "gap": Rule("gap", errors=3.5),
    "stability": Rule("stability", least=0.9, tie=0.005, lowest_k=2),
}
_STABLE = 0.8
_SCORED_ROWS = 4000  # enough to compare two silhouettes
_OVER_CHANCE = 0.05  # by which a silhouette must beat that of a table with no clusters
_REFERENCES, _FAR_OVER_CHANCE = 4, 0.2  # such tables, of which a lead this wide spares the rest
_WITHOUT_CHANCE = 0.5  # the silhouette that is asked for where no such table can be drawn


def rank(study: Study, plan: Plan, scores: dict[str, Scores]) -> list[int]:
    """The candidates that can win, best first. With stability as a check, the stable ones lead."""
    name = plan.names[0]
    sound = np.array([not candidate.degenerate for candidate in study.candidates])
    if not sound.any():
        raise ValueError(
            "every candidate is degenerate, so X may have too few distinct rows for these k_values"
            + "".join(f": {warning.message}" for warning in study.candidates[0].warned[:1])
        )
    able = sound & ~np.isnan(scores[name].values)
    if not able.any():
        raise ValueError(f"the {name} is undefined for every candidate; try other k_values")
    unstable = _unstable(plan, scores)
    groups = able & ~unstable, able & unstable
    return [index for group in groups for index in _order(RULES[name], scores[name], group)]


def judge(
    study: Study, plan: Plan, scores: dict[str, Scores], best: int, second: int | None
) -> tuple[bool, str]:
    """Whether the winner stands out, and a sentence that says so or why not."""
    rule = RULES[plan.names[0]]
    values = scores[plan.names[0]].values
    ks = study.grid.ks
    kind = getattr(core(study.candidates[best].model), "covariance_type", None)
    winner = f"k = {ks[best]}" + (f" with {kind} covariances" if kind else "")
    facts = f"{rule.title} {_number(values[best])}"
    if second is not None:
        facts += f", against {_number(values[second])} for k = {ks[second]}"
        if rule.errors and values[second] > values[best]:
            facts += ", a gain within the noise"
    doubt = _doubt(study, plan, scores, best, second)
    if doubt:
        return False, f"No k stands out: {winner} does best ({facts}), but {doubt}."
    return True, f"{winner} stands out ({facts})."


def _order(rule: Rule, scores: Scores, among: np.ndarray) -> list[int]:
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
    study: Study, plan: Plan, scores: dict[str, Scores], best: int, second: int | None
) -> str | None:
    name = plan.names[0]
    ks = study.grid.ks
    rule = RULES[name]
    values = scores[name].values
    k = ks[best]
    if k == 1:
        return "that is to say that the rows form no clusters"
    if values[best] < rule.least:
        return f"below {rule.least} that is no sign of clusters"
    if name in ("silhouette", "knee", "stability") and (
        doubt := _by_chance(study, plan, scores, best)
    ):
        return doubt
    unstable = _unstable(plan, scores)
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


def _by_chance(study: Study, plan: Plan, scores: dict[str, Scores], best: int) -> str | None:
    """A cloud with no clusters has a best silhouette too, may have a knee, and can be stable."""
    draw = reference_for(study.grid.estimator, study.given)
    known = scores.get("silhouette")
    if draw is None:
        weak = known is not None and known.values[best] <= _WITHOUT_CHANCE
        return f"a silhouette up to {_WITHOUT_CHANCE} may be chance" if weak else None
    scored = np.sort(plan.rng.choice(study.n, min(study.n, _SCORED_ROWS), replace=False))
    own = known.values[best] if known else study.silhouettes([best], scored)[0]
    for _ in range(_REFERENCES):
        reference = Study(study.grid.only(best), draw(plan.rng), lambda steps: None)
        (chance,) = reference.silhouettes([0], scored)
        if own < chance + min(_OVER_CHANCE, chance / 4):
            theirs = _number(chance)
            return f"random rows have a silhouette of {theirs}, to these rows' {_number(own)}"
        if own > chance + _FAR_OVER_CHANCE:
            break
    return None


def _unstable(plan: Plan, scores: dict[str, Scores]) -> np.ndarray:
    if "stability" in plan.names[1:]:
        return scores["stability"].values < _STABLE
    return np.zeros(len(scores[plan.names[0]].values), bool)


def _number(value: float) -> str:
    return f"{value:,.1f}" if abs(value) >= 100 else f"{value:.3f}"
