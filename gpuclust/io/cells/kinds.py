"""What each cell of text is, and its value as a number, found without a loop over cells.

Python's `re` and DuckDB's RE2 read the patterns alike.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from gpuclust.io.cells.store import CellStore

SPACE = "[ \t\n\u00a0\u2009\u202f\u3000]"
SIGN = "[-+\u2212]?"
UNITS = "$€£¥₹%"
_GAP = "[ \u00a0\u2009\u202f\\x27\u2019]"  # between thousands, whatever the decimal mark
_DECIMAL = SIGN + "(?:[0-9]+(?:{0}[0-9]*)?|{0}[0-9]+)(?:[eE][-+]?[0-9]+)?"
_LEAD = SIGN + "[1-9][0-9]{0,2}"

WHOLE = SIGN + "(?:0|[1-9][0-9]*)"
CODE = "0[0-9]+"
POINT = _DECIMAL.format("[.]")
COMMA = _DECIMAL.format(",")
# 1,234 and 1.234 are whole numbers in one country and fractions in the next.
POINT_OR_THOUSANDS = _LEAD + "[.][0-9]{3}"
COMMA_OR_THOUSANDS = _LEAD + ",[0-9]{3}"
SPACED = f"{_LEAD}(?:{_GAP}[0-9]{{3}})+"
GROUPED_POINT = f"{_LEAD}(?:,[0-9]{{2}})*(?:,[0-9]{{3}})+(?:[.][0-9]+)?"
GROUPED_COMMA = f"{_LEAD}(?:[.][0-9]{{3}})+(?:,[0-9]+)?"
_FORMATTED = (
    f"[-+(\u2212]?[{UNITS}]?{SPACE}?-?(?:[0-9]{{1,3}}(?:,[0-9]{{2}})*(?:(?:{_GAP}|[.,])[0-9]{{3}})+"
    f"|[0-9]+)(?:[.,][0-9]+)?{SPACE}?[{UNITS}]?[-)]?"
)
NUMERIC = f"{POINT}|{COMMA}|{_FORMATTED}"

BLANK = "[?]?|(?i:na|n/a|#n/a|nan|null|none)"

_BLANK = re.compile(BLANK)
_POINT = re.compile(POINT)
_NUMERIC = re.compile(NUMERIC)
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


def matches(cell: str, pattern: str) -> str:
    """SQL for whether a cell is one of these patterns, padded or not."""
    return f"regexp_full_match({cell}, '{SPACE}*(?:{pattern}){SPACE}*')"


# The first match decides, and the commonest come early.
_PATTERNS = [
    (Kind.WHOLE, WHOLE),
    (Kind.POINT_OR_THOUSANDS, POINT_OR_THOUSANDS),
    (Kind.POINT, SIGN + "(?:[0-9]+[.][0-9]*|[.][0-9]+)(?:[eE][-+]?[0-9]+)?"),
    (Kind.CODE, CODE),
    (Kind.EXPONENT, POINT),
    (Kind.COMMA_OR_THOUSANDS, COMMA_OR_THOUSANDS),
    (Kind.COMMA, f"{COMMA}|{SPACED},[0-9]+"),
    (Kind.BLANK, BLANK),
    (Kind.SPACED, SPACED),
    (Kind.POINT, SPACED + "[.][0-9]+"),
    (Kind.GROUPED_POINT, GROUPED_POINT),
    (Kind.GROUPED_COMMA, GROUPED_COMMA),
]
# Most cells need one short pattern or none. No letter starts a number, and only N a blank.
_OTHER_LETTER = " OR ".join(f"(c >= '{a}' AND c < '{b}')" for a, b in ("an", "o{", "AN", "O["))
_USUAL_POINT = "regexp_full_match(c, '-?[0-9]+[.](?:[0-9]{1,2}|[0-9]{4,})')"
_USUAL_WHOLE = "regexp_full_match(c, '-?(?:0|[1-9][0-9]*)')"
_KIND = (
    f"CASE WHEN c IS NULL THEN {Kind.BLANK} WHEN {_OTHER_LETTER} THEN {Kind.WORD} "
    f"WHEN CASE WHEN contains(c, '.') THEN {_USUAL_POINT} END THEN {Kind.POINT} "
    f"WHEN {_USUAL_WHOLE} THEN {Kind.WHOLE} "
    f"WHEN NOT {matches('c', f'{NUMERIC}|{BLANK}')} THEN {Kind.WORD} "
    + " ".join(f"WHEN {matches('c', pattern)} THEN {kind}" for kind, pattern in _PATTERNS)
    + f" ELSE {Kind.DECORATED} END::TINYINT"
)


def is_blank(cell: str) -> bool:
    """Whether a cell is missing, given that it stands among numbers."""
    return _BLANK.fullmatch(cell) is not None


def plain_number(cell: str) -> float | None:
    """The value of a cell that is a number with at most a decimal point and an exponent."""
    return float(cell.replace("\u2212", "-")) if _POINT.fullmatch(cell) else None


def looks_numeric(cell: str) -> bool:
    """Whether a person would call a cell a number, in whatever notation."""
    return _NUMERIC.fullmatch(cell) is not None


def digits_of(cell: str, mark: str = "") -> str:
    """SQL for a number without padding and thousands, in the notation that DuckDB casts."""
    bare = f"regexp_replace(replace({cell}, '\u2212', '-'), '[^-+0-9eE{mark}]', '', 'g')"
    return f"replace({bare}, ',', '.')"


_VALUE = f"""CASE WHEN kind <= {Kind.DECORATED} THEN 'nan'::DOUBLE
    WHEN kind < {Kind.COMMA} THEN coalesce(
        try_cast(c AS DOUBLE), try_cast({digits_of("c", ".")} AS DOUBLE), 'inf')
    ELSE coalesce(
        try_cast(replace(c, ',', '.') AS DOUBLE), try_cast({digits_of("c", ",")} AS DOUBLE), 'inf')
    END"""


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
