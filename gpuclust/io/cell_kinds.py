"""What each cell of text is, and its value as a number, found without a loop over cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from gpuclust.io import numbers
from gpuclust.io.cell_store import CellStore
from gpuclust.io.numbers import matches

_CELLS_A_QUERY = 1_000_000


class Kind(IntEnum):
    BLANK = 0  # NA
    WORD = 1
    DECORATED = 2  # $5
    WHOLE = 3
    CODE = 4  # 007
    SPACED = 5  # 1 234
    EXPONENT = 6  # 1e5
    POINT = 7  # 0.5
    POINT_OR_THOUSANDS = 8  # 1.234, valued as a fraction
    GROUPED_POINT = 9  # 1,234.5
    COMMA = 10
    COMMA_OR_THOUSANDS = 11
    GROUPED_COMMA = 12
    TYPED = 13  # a sheet's own fraction, which says nothing of the decimal mark


@dataclass(frozen=True)
class Scanned:
    """One column, cell by cell."""

    kinds: np.ndarray
    values: np.ndarray  # NaN for blanks, words and decorated numbers

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.kinds, minlength=len(Kind))

    def count(self, *kinds: Kind) -> int:
        return int(self.counts[list(kinds)].sum())

    def first(self, *kinds: Kind) -> int:
        return int(np.isin(self.kinds, kinds).argmax())

    @property
    def mostly_words(self) -> bool:
        return 2 * self.count(Kind.WORD) > len(self.kinds) - self.count(Kind.BLANK)


# The first match decides, and the commonest come early.
_PATTERNS = [
    (Kind.WHOLE, numbers.WHOLE),
    (Kind.POINT_OR_THOUSANDS, numbers.POINT_OR_THOUSANDS),
    (Kind.POINT, numbers.SIGN + "(?:[0-9]+[.][0-9]*|[.][0-9]+)(?:[eE][-+]?[0-9]+)?"),
    (Kind.CODE, numbers.CODE),
    (Kind.EXPONENT, numbers.POINT),
    (Kind.COMMA_OR_THOUSANDS, numbers.COMMA_OR_THOUSANDS),
    (Kind.COMMA, f"{numbers.COMMA}|{numbers.SPACED},[0-9]+"),
    (Kind.BLANK, numbers.BLANK),
    (Kind.SPACED, numbers.SPACED),
    (Kind.POINT, numbers.SPACED + "[.][0-9]+"),
    (Kind.GROUPED_POINT, numbers.GROUPED_POINT),
    (Kind.GROUPED_COMMA, numbers.GROUPED_COMMA),
]
# Most cells need one short pattern or none. No letter starts a number, and only N a blank.
_OTHER_LETTER = " OR ".join(f"(c >= '{a}' AND c < '{b}')" for a, b in ("an", "o{", "AN", "O["))
_USUAL_POINT = "regexp_full_match(c, '-?[0-9]+[.](?:[0-9]{1,2}|[0-9]{4,})')"
_USUAL_WHOLE = "regexp_full_match(c, '-?(?:0|[1-9][0-9]*)')"
_KIND = (
    f"CASE WHEN c IS NULL THEN {Kind.BLANK} WHEN {_OTHER_LETTER} THEN {Kind.WORD} "
    f"WHEN CASE WHEN contains(c, '.') THEN {_USUAL_POINT} END THEN {Kind.POINT} "
    f"WHEN {_USUAL_WHOLE} THEN {Kind.WHOLE} "
    f"WHEN NOT {matches('c', f'{numbers.NUMERIC}|{numbers.BLANK}')} THEN {Kind.WORD} "
    + " ".join(f"WHEN {matches('c', pattern)} THEN {kind}" for kind, pattern in _PATTERNS)
    + f" ELSE {Kind.DECORATED} END::TINYINT"
)


def digits_of(cell: str, mark: str = "") -> str:
    """SQL for a number without padding and thousands, in the notation that DuckDB casts."""
    bare = f"regexp_replace(replace({cell}, '\u2212', '-'), '[^-+0-9eE{mark}]', '', 'g')"
    return f"replace({bare}, ',', '.')"


def _value(usual: str, mark: str) -> str:
    unusual = f"try_cast({digits_of('c', mark)} AS DOUBLE)"
    return f"coalesce(try_cast({usual} AS DOUBLE), {unusual}, 'inf')"


_WITH_POINT = "replace(c, ',', '.')"
_VALUE = (
    f"CASE WHEN kind <= {Kind.DECORATED} THEN 'nan'::DOUBLE "
    f"WHEN kind < {Kind.COMMA} THEN {_value('c', '.')} ELSE {_value(_WITH_POINT, ',')} END"
)


def scan(store: CellStore, columns: Sequence[int]) -> Iterator[Scanned]:
    """Short columns share a query, since compiling the patterns would outlast matching them."""
    step = max(1, _CELLS_A_QUERY // store.n_rows)
    for start in range(0, len(columns), step):
        batch = [f"c{i}" for i in columns[start : start + step]]
        cells = batch[0] if len(batch) == 1 else f"unnest([{', '.join(batch)}])"
        query = f"SELECT c, {_KIND} AS kind FROM (SELECT {cells} AS c FROM cells)"
        kinds, values = store.fetch(f"SELECT kind, {_VALUE} AS number FROM ({query})")
        for i in range(len(batch)):
            yield Scanned(kinds[i :: len(batch)].copy(), values[i :: len(batch)].copy())
