"""Whether new rows are like those of the fit.

A fit keeps the shares of its rows in some events, such as "blank" or "above the third decile".
Counts of the same events add up over the pieces of a later table. A share is reported only if it
has moved far, and much farther than chance would move it between tables of these two sizes.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.special import rel_entr

from gpuclust.data.labels import NOISE, count_labels
from gpuclust.data.wording import quoted, some
from gpuclust.table.dates import date_text
from gpuclust.table.traits import figure, percent

Values = Mapping[Hashable, Any]  # a float array or a pandas Categorical for each column

_LEAST_ROWS = 30
_SAMPLED_ROWS = 10_000  # of a table, or of each piece
_SAMPLED_CELLS = 1_000_000
_QUANTILES = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98)
_LEVELS = 10  # the commonest of each column
_SURPRISE = 30  # the G statistic; chance exceeds it 4 times in 10^8
_COLUMN_MOVE = 0.3
_CLUSTER_MOVE = 0.1
_FAR_SHARE = 0.01
_LEAST_ROWS_FOR_REACH = 100  # fewer say too little about the tails
_NAMED = 5  # columns or clusters in one warning

_BLANKS = "far more cells are blank than at the fit"
_NUMBERS = "numbers are unlike the fit's, perhaps in other units"
_DATES = "dates are unlike the fit's"
_SHARES = "levels have other shares than at the fit"


class Tallies(NamedTuple):
    """From a sample of some rows. Each column's are those of `_column_counts`."""

    rows: int
    sampled: int
    columns: list[np.ndarray]
    medians: np.ndarray  # of each column, without its zeros; NaN for categories
    far: np.ndarray  # the rows beyond each of `Baseline.reaches`


class FittedShares(NamedTuple):
    """Counts as in `Tallies`, and of each cluster, out of so many rows of the fit."""

    rows: float
    columns: list[np.ndarray]
    medians: np.ndarray
    sizes: np.ndarray


@dataclass(frozen=True)
class Baseline:
    """What the rows of a fit were like, in the clustered columns: numbers, then categories."""

    marks: list[Any]  # for each column, an array of quantiles or a list of levels
    units: np.ndarray  # (2, numeric columns): the mean and the deviation
    centres: np.ndarray  # (k, numeric columns), in those units
    reaches: np.ndarray  # from the nearest centre: what few rows exceed, and what none should
    # A weighted fit has two: later rows may be like its sample, or like what that stands for.
    shares: list[FittedShares]


def learn_baseline(
    values: Values, labels: np.ndarray, k: int, weights: np.ndarray | None
) -> Baseline:
    ordered = sorted(values.values(), key=lambda cells: not isinstance(cells, np.ndarray))
    rows = _sample(len(labels), len(values))
    columns = [cells[rows] for cells in ordered]
    marks = list(map(_marks, columns))
    numbers = _numbers(columns)
    units = np.array([_mean_and_deviation(cells) for cells in numbers.T]).reshape(-1, 2).T
    points = _standardised(numbers, units)
    centres = pd.DataFrame(points).groupby(labels[rows]).mean().drop(NOISE, errors="ignore")
    means = centres.to_numpy(np.float64)
    has_reach = means.size and len(rows) >= _LEAST_ROWS_FOR_REACH
    reaches = _reaches(points, means) if has_reach else np.full(2, np.inf)

    def shares_of(chosen: np.ndarray, worth: float) -> FittedShares:
        own = [cells[chosen] for cells in ordered]
        counts = [worth / len(chosen) * count for count in map(_column_counts, own, marks)]
        sizes = worth / len(chosen) * count_labels(labels[chosen], k)[1:]
        return FittedShares(worth, counts, _medians(own), sizes)

    shares = [shares_of(rows, float(len(rows)))]
    if weights is not None:
        chances = weights / weights.sum()
        drawn = np.random.default_rng(0).choice(len(labels), _size(len(values)), p=chances)
        effective = 1 / (chances @ chances + 1 / len(drawn))  # Kish's, less the noise of the draw
        shares.append(shares_of(drawn, float(effective)))
    return Baseline(marks, units, means, reaches, shares)


def tally(baseline: Baseline, values: Values) -> Tallies:
    """`values` are in the order of the baseline's columns."""
    n = len(next(iter(values.values())))
    rows = _sample(n, len(values))
    columns = [cells[rows] for cells in values.values()]
    far = np.zeros(2)
    if np.isfinite(baseline.reaches).all():
        distances = _nearest(_standardised(_numbers(columns), baseline.units), baseline.centres)
        far = (distances[:, None] > baseline.reaches).sum(axis=0)
    counts = list(map(_column_counts, columns, baseline.marks))
    return Tallies(n, len(rows), counts, _medians(columns), far)


def drift_warnings(
    baseline: Baseline,
    pieces: Sequence[Tallies],
    dated: Mapping[Hashable, bool],
    sizes: np.ndarray,
) -> list[str]:
    """At most one of each kind.

    `dated` says of each column whether it holds dates. The sizes are without the noise.
    """
    new = _added(pieces)
    if new.rows < _LEAST_ROWS:
        return []
    against_each = (
        [*_column_warnings(baseline, old, new, dated), *_share_warning(sizes, old.sizes)]
        for old in baseline.shares
    )
    return [*min(against_each, key=len), *_far_warning(baseline.shares[0].rows, new)]


def _column_warnings(
    baseline: Baseline, old: FittedShares, new: Tallies, dated: Mapping[Hashable, bool]
) -> list[str]:
    found: dict[str, list[str]] = {heading: [] for heading in (_BLANKS, _NUMBERS, _DATES, _SHARES)}
    for c, (name, is_dated) in enumerate(dated.items()):
        for heading, text in _column_moves(baseline.marks[c], old, new, c, is_dated):
            found[heading].append(f"{quoted(name)} ({text})")
    return [f"{heading}: {some(texts, _NAMED)}" for heading, texts in found.items() if texts]


def _far_warning(fitted_rows: float, new: Tallies) -> Iterator[str]:
    far, remote = new.far
    usual = _FAR_SHARE * fitted_rows  # at most, by the choice of the reach
    has_moved = _have_moved(far, new.sampled, usual, fitted_rows, _FAR_SHARE)
    count = far if has_moved and far > _FAR_SHARE * new.sampled else remote
    if count:
        about = "about " * (new.sampled < new.rows)
        rows = f"{about}{max(1, round(count / new.sampled * new.rows)):,} of {new.rows:,}"
        yield f"rows lie far from every centre, so their cluster says little: {rows}"


def _share_warning(sizes: np.ndarray, before: np.ndarray) -> Iterator[str]:
    if (n := sizes.sum()) < _LEAST_ROWS or not before.any():
        return
    shares = sizes / n
    usual = before / before.sum()
    moved = np.flatnonzero(_have_moved(sizes, n, before, before.sum(), _CLUSTER_MOVE))
    texts = [
        f"cluster {c} has {percent(shares[c])} against {percent(usual[c])}"
        for c in sorted(moved, key=lambda c: -abs(shares[c] - usual[c]))
    ]
    if texts:
        yield f"the clusters' shares have moved since the fit: {some(texts, _NAMED)}"


def _column_moves(
    marks: Any, old: FittedShares, new: Tallies, c: int, is_dated: bool
) -> Iterator[tuple[str, str]]:
    """Each under its heading."""
    blank, counted, *events = new.columns[c]
    was_blank, was_counted, *usual = old.columns[c]
    share = blank / new.sampled
    old_share = was_blank / old.rows
    least = 0 if np.isclose(share, 1) else _COLUMN_MOVE
    if share > old_share and _have_moved(blank, new.sampled, was_blank, old.rows, least):
        now = "wholly blank," if np.isclose(share, 1) else percent(share)
        yield _BLANKS, f"{now} against {percent(old_share)}"
    if counted < _LEAST_ROWS or not was_counted:
        return
    moved = _have_moved(np.array(events), counted, np.array(usual), was_counted, _COLUMN_MOVE)
    if not moved.any():
        return
    if isinstance(marks, list):
        i = int(moved.argmax())
        shares = f"{percent(events[i] / counted)} against {percent(usual[i] / was_counted)}"
        yield _SHARES, f"{quoted(marks[i])} has {shares}"
    else:
        now, then = map(date_text if is_dated else figure, (new.medians[c], old.medians[c]))
        yield _DATES if is_dated else _NUMBERS, f"typically {now} against {then}"


def _have_moved(count: Any, n: float, usual: Any, m: float, least: float) -> np.ndarray:
    """By the G-test of two shares, if they differ by at least so much."""
    shares = np.clip(count / n, 0, 1)
    old_shares = np.clip(usual / m, 0, 1)
    pooled = np.clip((count + usual) / (n + m), 1e-12, 1 - 1e-12)
    surprise = 2 * sum(
        size * (rel_entr(share, pooled) + rel_entr(1 - share, 1 - pooled))
        for size, share in ((n, shares), (m, old_shares))
    )
    return np.asarray((surprise > _SURPRISE) & (np.abs(shares - old_shares) >= least))


def _added(pieces: Sequence[Tallies]) -> Tallies:
    """Each piece counts by its rows, however many of them were sampled."""
    rows = sum(piece.rows for piece in pieces)
    rate = min(piece.sampled / piece.rows for piece in pieces)
    weights = np.array([rate * piece.rows / piece.sampled for piece in pieces])
    columns = [weights @ np.array(own) for own in zip(*(p.columns for p in pieces), strict=True)]
    medians = pd.DataFrame([piece.medians for piece in pieces]).median().to_numpy()
    far = weights @ np.array([piece.far for piece in pieces])
    return Tallies(rows, round(rate * rows), columns, medians, far)


def _size(width: int) -> int:
    return max(1000, min(_SAMPLED_ROWS, _SAMPLED_CELLS // width))


def _sample(n: int, width: int) -> np.ndarray:
    size = _size(width)
    return np.arange(n) if n <= size else np.random.default_rng(0).choice(n, size, replace=False)


def _telling(numbers: np.ndarray) -> np.ndarray:
    """Zero is the same in any units, and may fill most of a column."""
    return numbers[np.abs(numbers) > 0]


def _marks(cells: Any) -> Any:
    if isinstance(cells, np.ndarray):
        numbers = _telling(cells)
        return np.quantile(numbers, _QUANTILES, method="lower") if len(numbers) else np.empty(0)
    return pd.Series(cells).value_counts().index[:_LEVELS].tolist()


def _column_counts(cells: Any, marks: Any) -> np.ndarray:
    """The blanks; the cells that the rest is out of; and those below each mark, or equal to it."""
    if isinstance(cells, np.ndarray):
        numbers = np.sort(_telling(cells))
        below = (numbers.searchsorted(marks, "left") + numbers.searchsorted(marks, "right")) / 2
        return np.array([np.isnan(cells).sum(), len(numbers), *below], np.float64)
    blanks, *counts = np.bincount(cells.codes + np.intp(1), minlength=len(cells.categories) + 1)
    equal = np.append(counts, 0)[cells.categories.get_indexer(marks)]
    return np.array([blanks, len(cells) - blanks, *equal], np.float64)


def _medians(columns: list[Any]) -> np.ndarray:
    numbers = (
        _telling(cells) if isinstance(cells, np.ndarray) else np.empty(0) for cells in columns
    )
    return np.array([np.quantile(x, 0.5, method="lower") if len(x) else np.nan for x in numbers])


def _numbers(columns: list[Any]) -> np.ndarray:
    numeric = [cells for cells in columns if isinstance(cells, np.ndarray)]
    return np.array(numeric, np.float64).reshape(len(numeric), len(columns[0])).T


def _mean_and_deviation(cells: np.ndarray) -> tuple[float, float]:
    """Without overflow, in any units."""
    numbers = cells[~np.isnan(cells)]
    peak = np.abs(numbers).max(initial=0)
    if not peak:
        return 0, 1
    return peak * (numbers / peak).mean(), peak * ((numbers / peak).std() or 1)


def _standardised(numbers: np.ndarray, units: np.ndarray) -> np.ndarray:
    """A blank is the mean. Squares stay finite."""
    with np.errstate(over="ignore"):
        return np.nan_to_num((numbers - units[0]) / units[1]).clip(-1e100, 1e100)


def _reaches(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """With room for fresh rows, which lie farther out than those that made the centres."""
    most = np.quantile(_nearest(points, centres), 1 - _FAR_SHARE)
    # The heavier a column's tail, the more of it the fit has not seen.
    sizes = np.abs(points)
    heaviness = sizes.max(axis=0) / np.maximum(np.median(sizes, axis=0), 0.01)
    extent = np.linalg.norm(points, axis=1).max()
    return np.maximum(1, [1.5 * most, max(5, heaviness.max()) * extent])


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    blocks = np.array_split(points, 1 + len(points) * len(centres) // _SAMPLED_CELLS)
    return np.concatenate([cdist(block, centres).min(axis=1) for block in blocks])
