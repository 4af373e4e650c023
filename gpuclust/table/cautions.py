"""What in the clustered columns is likely to mislead a clustering."""

import unicodedata
from collections import Counter
from collections.abc import Container, Hashable, Iterator

import numpy as np
import pandas as pd

from gpuclust.data.wording import quoted, some
from gpuclust.table.columns import Columns, level_name
from gpuclust.table.features import standardised
from gpuclust.table.options import Options
from gpuclust.table.roles import CATEGORICAL, NUMERIC, Column

_NAMED = 5  # columns in one warning
_NINES = [sign * (10**digits - 1) for digits in range(2, 10) for sign in (1, -1)]
_HEAVY_SKEW = 4.0
_RATINGS = 5  # columns
_NEARLY_ONE = 0.98
_COMPARED_ROWS = 5000
_COMPARED_COLUMNS = 1000


def cautions(
    table: Columns,
    roles: dict[Hashable, Column],
    options: Options,
    lightened: Container[Hashable] = (),
) -> list[str]:
    """At most one warning of each kind, which lists its columns. `lightened` ones count less."""
    used = {n: c for n, c in roles.items() if c.role in (NUMERIC, CATEGORICAL)}
    numbers = {n: c.values for n, c in used.items() if isinstance(c.values, np.ndarray)}
    levels = {n: c.values for n, c in used.items() if isinstance(c.values, pd.Categorical)}
    amounts = {n: values for n, values in numbers.items() if not used[n].order}
    guessed = {n: values for n, values in amounts.items() if used[n].reason != "as asked"}
    at_full_weight = {n: values for n, values in numbers.items() if n not in lightened}
    kinds = (
        (
            'values that may stand for "unknown" count as numbers',
            _sentinels(numbers),
            "if they do, make them blank",
        ),
        (
            "a few extreme rows may decide the clusters, as there is heavy skew in",
            _skewed(numbers if options.scale not in ("auto", "rank") else {}),
            f"{options.spell('scale', 'rank')} evens that out",
        ),
        (
            "columns that nearly repeat each other count twice",
            _near_duplicates(at_full_weight),
            f"{options.spell('ignore')} leaves one out",
        ),
        (
            "categories that differ only in case, spacing or a final point count as different",
            _case_twins(levels),
            "if they are the same, spell them alike",
        ),
        (
            "columns with a few whole values count as amounts",
            _possible_codes(guessed),
            f"if they are codes, use {options.spell('categorical')}",
        ),
        (
            "columns that are named like an answer are clustered on",
            (quoted(n) for n, c in used.items() if _is_answer(n) and c.reason != "as asked"),
            f"to compare the clusters with one instead, use {options.spell('label')}",
        ),
        (
            "a cluster means little for rows that are blank in every clustered column",
            map(table.place, _blank_rows(used)),
            "they are labelled all the same",
        ),
    )
    found = ((what, list(cases), advice) for what, cases, advice in kinds)
    return [f"{what}: {some(cases, _NAMED)}; {advice}" for what, cases, advice in found if cases]


def _is_answer(name: Hashable) -> bool:
    return str(name).casefold() in ("class", "label", "target", "outcome", "cluster")


def _sentinels(numbers: dict[Hashable, np.ndarray]) -> Iterator[str]:
    """All nines, or -1 below counts, at one end of a column and well apart from the rest."""
    for name, values in numbers.items():
        for end in {np.nanmin(values), np.nanmax(values)} & {-1, *_NINES}:
            rest = values[(values != end) & ~np.isnan(values)]
            count = (values == end).sum()
            if not len(rest) or count < 2:
                continue
            gap = np.abs(rest - end).min()
            if end == -1:
                apart = rest.min() >= 0 and np.ptp(rest) > 10 and count > 0.05 * len(values)
            else:
                apart = gap > 0.25 * np.ptp(rest)
            if apart:
                share = count / len(values)
                rows = f"{share:.0%} of rows" if share >= 0.01 else f"{count:,} rows"
                yield f"{quoted(name)} ({level_name(float(end))} in {rows})"


def _skewed(numbers: dict[Hashable, np.ndarray]) -> Iterator[str]:
    skews = {}
    for name, values in numbers.items():
        z = standardised(values)
        skews[name] = abs(z * z @ z) / np.count_nonzero(~np.isnan(values))
    worst_first = sorted(skews, key=lambda name: -skews[name])
    return (quoted(name) for name in worst_first if skews[name] > _HEAVY_SKEW)


def _near_duplicates(numbers: dict[Hashable, np.ndarray]) -> Iterator[str]:
    """Each column with the earlier one that it follows most closely."""
    names = list(numbers)[:_COMPARED_COLUMNS]
    n = len(numbers[names[0]]) if names else 0
    if n < 10:
        return
    rows = slice(None, None, max(1, n // _COMPARED_ROWS))
    Z = np.array([standardised(numbers[name][rows]) for name in names])
    Z /= np.maximum(np.linalg.norm(Z, axis=1, keepdims=True), 1)
    for later, correlations in enumerate(np.tril(np.abs(Z @ Z.T), -1)):
        if correlations.max() >= _NEARLY_ONE:
            yield f"{quoted(names[later])} follows {quoted(names[correlations.argmax()])}"


def _case_twins(levels: dict[Hashable, pd.Categorical]) -> Iterator[str]:
    for name, values in levels.items():
        seen: dict[str, str] = {}
        for word in values.categories:
            plain = "".join(unicodedata.normalize("NFKC", word).casefold().split()).rstrip(".")
            if seen.setdefault(plain, word) != word:
                yield f"{quoted(seen[plain])} and {quoted(word)} in {quoted(name)}"
                break


def _possible_codes(numbers: dict[Hashable, np.ndarray]) -> Iterator[str]:
    """Many columns with the same few values are ratings on one scale, and not codes."""
    found = {}
    for name, values in numbers.items():
        if len(values) >= 50 and np.nanmin(values) >= 0 and np.nanmax(values) <= 9:
            distinct = np.unique(values[~np.isnan(values)])
            if len(distinct) <= 7 and (distinct == np.rint(distinct)).all():
                found[name] = tuple(distinct)
    sharing = Counter(found.values())
    return (quoted(name) for name, steps in found.items() if sharing[steps] < _RATINGS)


def _blank_rows(used: dict[Hashable, Column]) -> list[int]:
    blank = np.True_
    for column in used.values():
        blank = blank & pd.isna(column.values)
        if not blank.any():
            return []
    return np.flatnonzero(blank).tolist()
