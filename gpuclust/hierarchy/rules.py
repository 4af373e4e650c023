"""The tests of monothetic splits as questions, which label new rows and print as rules."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.data.mixed import MISSING, Encoded, Layout
from gpuclust.hierarchy.division import Decisions, descend


class _Condition(NamedTuple):
    column: int
    relation: str
    text: str
    admits_blanks: bool = False


def with_thresholds(decisions: Decisions, layout: Layout) -> Decisions:
    """Turn each of `MonotheticSplitter`'s tests into (column, code or threshold, where blanks go).

    Numbers above the threshold go right, and so do blanks if the last entry is positive.
    """
    tests = [
        (column, _threshold(low, high) if column in layout.numeric else low, excess)
        for column, low, high, excess in decisions.tests.tolist()
    ]
    return decisions._replace(tests=np.array(tests).reshape(-1, 3))


def predict_by_rules(decisions: Decisions, layout: Layout, table: Encoded) -> np.ndarray:
    def goes_right(rows: np.ndarray, test: np.ndarray) -> np.ndarray:
        column, value, blanks = test
        if column in layout.categorical:
            return table.codes[rows, layout.categorical.index(column)] == value
        numbers = table.numbers[rows, layout.numeric.index(column)].astype(np.float64)
        return np.where(np.isnan(numbers), blanks > 0, numbers > value)

    return descend(decisions, len(table.codes), goes_right)


def rules_of(decisions: Decisions, layout: Layout) -> list[str]:
    """For each label, the conditions on the way to it, less those that later ones imply."""
    rules = ["all rows"] * (len(decisions.tests) + 1)
    paths = {0: list[_Condition]()}
    for split, (test, children) in enumerate(zip(*decisions[:2], strict=True)):
        path = paths.pop(split)
        for child, new in zip(children, _conditions(test, layout), strict=True):
            longer = [*(old for old in path if not _implies(new, old)), new]
            if child < 0:
                rules[-1 - child] = " and ".join(condition.text for condition in longer)
            else:
                paths[child] = longer
    return rules


def _conditions(test: np.ndarray, layout: Layout) -> tuple[_Condition, _Condition]:
    """For the left and for the right."""
    column = int(test[0])
    value = float(test[1])
    blanks = test[2]
    name = str(layout.columns[column]) if layout.named else f"x{column}"
    absent = _Condition(column, "=", f"{name} is missing", True)
    present = _Condition(column, "!=", f"{name} is not missing")
    if column in layout.categorical:
        if value == MISSING:
            return present, absent
        level: Any = layout.levels[layout.categorical.index(column)].tolist()[int(value) - 1]
        return (
            _Condition(column, "!=", f"{name} != {level!r}"),
            _Condition(column, "=", f"{name} = {level!r}"),
        )
    if np.isinf(value):
        return (present, absent) if value > 0 else (absent, present)

    def side(relation: str, admits_blanks: bool) -> _Condition:
        text = f"{name} {relation} {repr(value).removesuffix('.0')}"
        return _Condition(
            column, relation, f"({text} or missing)" if admits_blanks else text, admits_blanks
        )

    return side("<=", blanks == -np.inf), side(">", blanks == np.inf)


def _implies(new: _Condition, old: _Condition) -> bool:
    tighter = new.relation == old.relation != "!=" and old.admits_blanks >= new.admits_blanks
    return new.column == old.column and (tighter or new.relation == "=")


def _threshold(low: float, high: float) -> float:
    """The number with the fewest digits near the middle, so that a rule is exact as printed."""
    if np.isnan(low) or np.isnan(high):
        return -np.inf if np.isnan(low) else np.inf
    middle = low / 2 + high / 2
    quarter = high / 4 - low / 4
    rounded = (float(f"{middle:.{digits}e}") for digits in range(17))
    return next((x for x in (0.0, *rounded) if abs(x - middle) <= quarter and low <= x < high), low)
