"""Categories that have an order, which count by their rank."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd

Order = dict[str, float]  # each level's rank, from 1; NaN for one such as "Don't know"

_LEAST_STEPS = 3
_MOST_LEVELS = 30

# An answer is a pole, such as "agree" or "unlikely", with a word that says how strongly.
_POLES = (
    ("agree", "disagree"),
    ("accurate", "inaccurate"),
    ("satisfied", "dissatisfied|unsatisfied"),
    ("likely", "unlikely"),
    ("important", "unimportant"),
    ("happy", "unhappy"),
    ("true", "untrue|false"),
    ("easy", "difficult|hard"),
)
_STRENGTHS = (
    "slightly|a little|mildly",
    "somewhat|partly|partially|tend to",
    "moderately|fairly",
    "mostly",
    "",
    "quite",
    "very",
    "strongly",
    "very strongly|extremely|completely|totally|entirely|definitely",
)
_NEUTRAL = re.compile(r"neutral|undecided|neither( \w+ n?or \w+)?")
# The scales that are lists of words, from low to high.
_LADDERS = (
    (
        *("never", "almost never|hardly ever|very rarely", "rarely|seldom", "occasionally"),
        *("sometimes", "about half the time", "fairly often", "often|frequently"),
        *("very often|very frequently", "usually|most of the time", "almost always"),
        "always|all of the time|all the time",
    ),
    (
        *("never", "yearly|once a year", "less than monthly|a few times a year"),
        *("monthly|once a month", "a few times a month", "weekly|once a week"),
        *("a few times a week|several times a week", "daily|every day"),
    ),
    ("very poor|very bad", "poor|bad", "fair", "average|neutral", "good", "very good", "excellent"),
    ("none", "very low", "low", "medium|moderate", "high", "very high"),
    ("not at all", "a little|slightly", "somewhat", "moderately", "quite a bit", "very|a lot",
     "very much", "extremely"),
)  # fmt: skip
_NO_ANSWER = re.compile(
    r"(i )?(don t|dont|do not) know|not sure|unsure|no opinion|n ?a|not applicable|no answer"
    r"|refused|prefer not to (say|answer)"
)
_NUMBER = re.compile(r"(?:(?<![\w.])-)?\d[\d,]*(?:\.\d+)?")
_BELOW = re.compile(r"\s*(<|≤|under|below|less than|up to)", re.IGNORECASE)
_ABOVE = re.compile(r"\s*(>|over|above|more than)", re.IGNORECASE)


def scale_order(levels: Sequence[str]) -> Order | None:
    """If the levels are steps of one of the usual scales in English."""
    if len(levels) > _MOST_LEVELS:
        return None
    words = [" ".join(re.findall(r"[^\W\d_]+", level.casefold())) for level in levels]
    for steps in _scales():
        scores = [np.nan if _NO_ANSWER.fullmatch(word) else _score(word, steps) for word in words]
        if None not in scores and pd.Series(scores).nunique() >= _LEAST_STEPS:
            return _ranked(levels, scores)
    return None


def number_order(levels: Sequence[str]) -> Order | None:
    """If each holds a number of its own, as "2 - Fair" and bands "<18", "18-24" and "65+" do."""
    scores = []
    for level in levels:
        if not (number := _NUMBER.search(level)):
            return None
        side = bool(_ABOVE.match(level)) - bool(_BELOW.match(level))
        scores.append(float(number[0].replace(",", "")) + 1e-6 * side)
    has_units = any(re.search(r"\d ?[kKmM]\b|day|week|month", level) for level in levels)
    return None if has_units or len(set(scores)) < len(scores) else _ranked(levels, scores)


def listed_order(levels: Sequence[str]) -> Order:
    return _ranked(levels, range(len(levels)))


def ranks_of(column: pd.Categorical, order: Order) -> np.ndarray:
    """A level that has no rank is a blank."""
    ranks = [order.get(level, np.nan) for level in column.categories]
    return np.append(ranks, np.nan)[column.codes]


def steps_of(order: Order) -> dict[float, str]:
    """A level for each rank, from low to high."""
    pairs = ((rank, level) for level, rank in order.items() if not np.isnan(rank))
    return dict(sorted(pairs))


@cache
def _scales() -> list[dict[str, float]]:
    return [*map(_around, _POLES), *map(_ladder, _LADDERS)]


def _around(poles: tuple[str, str]) -> dict[str, float]:
    steps = {"neutral": 0.0}
    for sign, pole in zip((1, -1), poles, strict=True):
        for adverb, strength in _ladder(_STRENGTHS).items():
            for word in pole.split("|"):
                for phrase in (f"{adverb} {word}", f"{word} {adverb}"):
                    steps[phrase.strip()] = sign * (strength + 1)
    positive = poles[0]
    denials = (f"not at all {positive}|not {positive} at all", f"not {positive}")
    milder = f"not very {positive}|not so {positive}|not too {positive}"
    return steps | {word: step - 3.5 for word, step in _ladder((*denials, milder)).items()}


def _ladder(rungs: Sequence[str]) -> dict[str, float]:
    return {word: step for step, rung in enumerate(rungs) for word in rung.split("|")}


def _score(word: str, steps: dict[str, float]) -> float | None:
    return steps.get("neutral" if _NEUTRAL.fullmatch(word) else word)


def _ranked(levels: Sequence[str], scores: Sequence[float | None]) -> Order:
    ranks = pd.Series(scores, dtype=float).rank(method="dense")
    return dict(zip(levels, ranks.tolist(), strict=True))
