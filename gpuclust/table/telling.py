"""Which traits tell a segment, and the name that they give it."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.data.wording import shortened
from gpuclust.table.balancing import SAME_FACT, rank_correlations
from gpuclust.table.traits import ABSENCE, Comparison, Trait
from gpuclust.table.weights import typical_rows

_TRAITS = 5
_LEAST_EFFECT = 0.3
_COMPARED_ROWS = 2000
_LEAST_ROWS = 20  # fewer correlate by chance
_MOST_TRIED = 50
_NAMING_TRAITS = 2
_YES = ("yes", "y", "true", "t")
_NO = ("no", "n", "false", "f")
_PLAIN_NAME = "near average"


class TraitChooser:
    """The traits of all clustered columns, and enough rows to see which of them say the same."""

    def __init__(self, n: int) -> None:
        self._rows = typical_rows(n, _COMPARED_ROWS, None, np.random.default_rng(0))
        self._columns: list[tuple[Any, list[Trait | None], list[Trait | None] | None]] = []

    def add(self, values: Any, comparison: Comparison) -> None:
        self._columns.append((values[self._rows], comparison.traits, comparison.spares))

    def all(self, cluster: int) -> list[Trait]:
        return [trait for _, traits, _ in self._columns if (trait := traits[cluster])]

    def telling(self, cluster: int, share: float) -> list[Trait]:
        """The strongest that are different facts, from different columns.

        A large cluster is near the overall figures because it makes them, so less is asked of it.
        """
        least = _LEAST_EFFECT * max(1 - share, 0.25)
        candidates = [
            (c, trait)
            for c, (_, *choices) in enumerate(self._columns)
            for traits in choices
            if traits and (trait := traits[cluster]) and abs(trait["effect"]) >= least and share < 1
        ]
        candidates.sort(key=lambda pair: -_strength(pair[1]))
        del candidates[_MOST_TRIED:]
        likeness = np.zeros((len(candidates), len(candidates)))
        if len(self._rows) >= _LEAST_ROWS and candidates:
            cells = [_cells(self._columns[c][0], trait) for c, trait in candidates]
            likeness = rank_correlations(np.column_stack(cells))
        chosen: dict[int, int] = {}  # for each column, its candidate
        for i, (c, _) in enumerate(candidates):
            if c not in chosen and (likeness[i, list(chosen.values())] < SAME_FACT).all():
                chosen[c] = i
        return [candidates[i][1] for i in chosen.values()][:_TRAITS]


def segment_names(segments: list[list[Trait]]) -> list[str]:
    """From the first two traits of each, or from three where that tells it from another."""
    tags = [[_tag(trait) for trait in traits] for traits in segments]
    short = Counter(frozenset(own[:_NAMING_TRAITS]) for own in tags)
    names = []
    for own in tags:
        is_shared = short[frozenset(own[:_NAMING_TRAITS])] > 1
        names.append(", ".join(own[: _NAMING_TRAITS + is_shared]) or _PLAIN_NAME)
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({i})" for i, name in enumerate(names)]


def _strength(trait: Trait) -> float:
    is_lack = trait["statistic"] == "share" and trait["effect"] < 0
    return round(float(abs(trait["effect"])) * (ABSENCE if is_lack else 1), 9)


def _cells(values: np.ndarray | pd.Categorical, trait: Trait) -> np.ndarray:
    if isinstance(values, np.ndarray):
        return values
    return np.asarray(values.isna() if trait["level"] is None else values == trait["level"], float)


def _tag(trait: Trait) -> str:
    column = shortened(trait["column"], 40)
    is_above = trait["effect"] > 0
    if trait["statistic"] != "share":
        if abs(trait["effect"]) < _LEAST_EFFECT / 4:  # as the middle range of a single column is
            return f"middling {column}"
        words = ("early", "late") if trait.get("date") else ("low", "high")
        return f"{words[is_above]} {column}"
    level = "blank" if trait["level"] is None else shortened(trait["level"], 24)
    if level.casefold() in _YES + _NO:
        text = column if (level.casefold() in _YES) == is_above else f"no {column}"
    else:
        text = f"{column} {level}" if is_above else f"{column} not {level}"
    holds = trait["value"] if is_above else 1 - trait["value"]
    return text if holds >= 0.5 else f"more often {text}"
