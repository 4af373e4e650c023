"""How much each column counts, so that no column and no repeated fact outweighs the rest."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import average, fcluster
from scipy.spatial.distance import squareform

from gpuclust.data.mixed import MISSING, UNSEEN
from gpuclust.data.wording import shortened
from gpuclust.table.features import Encoding, Values
from gpuclust.table.methods import MATRIX
from gpuclust.table.weights import typical_rows

MOST_INDICATORS = 64  # of one column, for its commonest levels
SAME_FACT = 0.88  # the rank correlation from which two columns or levels say the same

Notes = dict[Hashable, list[str]]

_FIRST_LEVEL = MISSING + 1 - UNSEEN  # its row in `Encoding.level_points`
_LEAST_IMPURITY = 0.2  # or a rare flag would put its few rows far from all others
_FACT_SHARE = 1 / 3  # of all other facts together: the most that a repeated one counts
_SAME_PAIR = 0.98  # two columns alone may correlate less than this because the rows form groups
_RELATED = 0.2  # a correlation
_UNRELATED_WEIGHT = 0.5
_COMPARED_ROWS = 5000
_LEAST_ROWS = 20  # fewer correlate by chance
_MOST_FACTS = 2000


class Fact(NamedTuple):
    """A numeric column, or one level of a categorical one."""

    column: Hashable
    level: int | None  # None stands for the whole column: of numbers, or of two levels
    variance: float


def with_even_levels(encoding: Encoding, values: Values, weights: np.ndarray | None) -> Encoding:
    """Each categorical column gets the variance of a number, and a blank lies at its mean."""
    return replace(encoding, points=[_even(values[name], weights) for name in encoding.categorical])


def _even(column: pd.Categorical, weights: np.ndarray | None) -> np.ndarray:
    counts = np.bincount(column.codes + 1, weights, len(column.categories) + 1)
    if len(column.categories) > 1 and counts[1:].any():  # else the blanks are a flag's other level
        counts[MISSING] = 0
    shares = counts / counts.sum()
    length = max(1 - shares @ shares, _LEAST_IMPURITY) ** -0.5
    if len(column.categories) <= 2:
        points = np.zeros((len(shares), 1))
        points[-1] = length * np.sqrt(2)
    else:
        common = np.sort(np.argsort(-shares[1:], kind="stable")[:MOST_INDICATORS]) + 1
        points = np.zeros((len(shares), len(common)))
        points[common, np.arange(len(common))] = length
    mean = shares @ points
    if not shares[MISSING]:
        points[MISSING] = mean
    return np.vstack([mean, points])


def balanced(
    encoding: Encoding, values: Values, weights: np.ndarray | None
) -> tuple[Encoding, Notes]:
    """With less weight on facts that several columns repeat, and on categories that stand alone.

    Splitting a category is the cheapest way to lower a sum of squares, so at full weight one that
    goes with nothing else, such as a random half of the rows, would make the segments by itself.
    """
    n = len(next(iter(values.values())))
    rows = typical_rows(n, _COMPARED_ROWS, weights, np.random.default_rng(0))
    some = {name: column[rows] for name, column in values.items()}
    notes: Notes = defaultdict(list)
    facts, cells = _facts(encoding, some)
    if len(rows) < _LEAST_ROWS or len({fact.column for fact in facts}) < 2:
        return encoding, notes
    owners = pd.factorize(np.fromiter((fact.column for fact in facts), object))[0]
    likeness = rank_correlations(cells) * (owners[:, None] != owners)

    strongest = pd.Series(likeness.max(axis=1)).groupby(owners).transform("max")
    alone = {f.column for f, most in zip(facts, strongest, strict=True) if most < _RELATED}
    alone &= set(encoding.categorical) if len(alone) <= owners.max() else set()
    for name in alone:
        notes[name].append("counts half, as it goes with no other column")
    of_columns = dict.fromkeys(alone, _UNRELATED_WEIGHT)

    of_levels: dict[Hashable, dict[int, float]] = defaultdict(dict)
    for block, weight in _repeats(facts, likeness):
        first = _fact_name(encoding, block[0])
        for fact in block:
            if fact.level is None:
                of_columns[fact.column] = weight
            else:
                of_levels[fact.column][fact.level] = weight
            note = f"counts {weight:.2g}, as one of {len(block)} that tell {first}"
            if fact.level is not None:
                note = f"a level {note}"
            notes[fact.column].append(note)
    for name, own in of_levels.items():
        encoding = _with_level_weights(encoding, name, some[name], own)
    return weighted(encoding, of_columns), notes


def weighted(encoding: Encoding, weights: Mapping[Hashable, float]) -> Encoding:
    """A column of weight w counts as w copies of it do in a squared distance."""
    roots = {name: float(np.sqrt(weight)) for name, weight in weights.items()}
    scalings = [
        replace(scaling, factor=scaling.factor * root, fill=scaling.fill * root)
        for name, scaling in zip(encoding.numeric, encoding.scalings, strict=True)
        for root in [roots.get(name, 1.0)]
    ]
    if not roots.keys() & set(encoding.categorical):
        return replace(encoding, scalings=scalings)
    points = [
        encoding.level_points(c) * roots.get(name, 1.0)
        for c, name in enumerate(encoding.categorical)
    ]
    return replace(encoding, scalings=scalings, points=points)


def rank_correlations(cells: np.ndarray) -> np.ndarray:
    """Their sizes, for each pair of columns. A blank has the middle rank; a constant gives 0."""
    ranks = pd.DataFrame(cells).rank()
    centred = (ranks - ranks.mean()).fillna(0).to_numpy()
    unit = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9)
    return np.minimum(np.abs(unit.T @ unit), 1)


def _facts(encoding: Encoding, values: Values) -> tuple[list[Fact], np.ndarray]:
    """Those whose weight the encoding can change, and a column of cells for each."""
    facts = [Fact(name, None, 1.0) for name in encoding.numeric[:_MOST_FACTS]]
    cells = [values[fact.column] for fact in facts]
    for c, name in enumerate(encoding.categorical if encoding.form == MATRIX else ()):
        if len(facts) >= _MOST_FACTS:
            break
        points = encoding.level_points(c)
        block = points[values[name].codes.astype(np.intp) + _FIRST_LEVEL]
        levels = points[_FIRST_LEVEL:].argmax(axis=0).tolist() if block.shape[1] > 1 else [None]
        facts += map(Fact, [name] * len(levels), levels, block.var(axis=0))
        cells += list(block.T)
    return facts, np.array(cells).T


def _repeats(facts: list[Fact], likeness: np.ndarray) -> list[tuple[list[Fact], float]]:
    """The blocks that outweigh the rest, each with the weight of its members.

    A block always counts as much as one of its members does. It may count more among many other
    facts, since what is measured several times is often what matters.
    """
    tree = average(squareform(1 - likeness, checks=False))
    blocks = fcluster(tree, 1 - SAME_FACT, "distance") - 1
    sizes = np.bincount(blocks)
    once = np.bincount(blocks, [fact.variance for fact in facts]) / sizes
    copies = np.maximum(1, _FACT_SHARE * (once.sum() - once))
    repeats = []
    for block in np.flatnonzero(sizes > copies):
        members = np.flatnonzero(blocks == block)
        if len(members) > 2 or likeness[tuple(members)] >= _SAME_PAIR:
            repeats.append(([facts[i] for i in members], float(copies[block] / sizes[block])))
    return repeats


def _with_level_weights(
    encoding: Encoding, name: Hashable, column: pd.Categorical, weights: dict[int, float]
) -> Encoding:
    """A level that counts less moves towards the mean of the others, where it would say nothing."""
    c = encoding.categorical.index(name)
    points = encoding.level_points(c).copy()
    levels = points[_FIRST_LEVEL:]
    counts = np.bincount(column.codes + 1, minlength=len(levels) + 1)[1:]
    others = np.where(np.isin(np.arange(len(levels)), list(weights)), 0, counts)
    anchor = np.average(levels, axis=0, weights=others if others.any() else counts)
    for level, weight in weights.items():
        levels[level] = anchor + np.sqrt(weight) * (levels[level] - anchor)
    points[:_FIRST_LEVEL] = np.average(levels, axis=0, weights=counts)
    assert encoding.points is not None
    return replace(encoding, points=[*encoding.points[:c], points, *encoding.points[c + 1 :]])


def _fact_name(encoding: Encoding, fact: Fact) -> str:
    name = shortened(fact.column, 30)
    if fact.level is None:
        return name
    level = encoding.levels[encoding.categorical.index(fact.column)][fact.level]
    return f"whether {name} is {shortened(level, 30)}"
