"""A column's numbers, where a cell alone does not tell: its decimal mark, and its unit."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpuclust.io.cells.kinds import UNITS, Kind, Scanned, is_blank, scan
from gpuclust.io.cells.store import CellStore

PROOFS = {".": (Kind.POINT, Kind.GROUPED_POINT), ",": (Kind.COMMA, Kind.GROUPED_COMMA)}
OTHER_MARK = {".": ",", ",": "."}
_AS_THOUSANDS = {".": Kind.COMMA_OR_THOUSANDS, ",": Kind.POINT_OR_THOUSANDS}
_NO_DATA = (-1, -9, -99, -999, 999)  # codes, which instruments write without decimals


@dataclass
class UnclearCellError(Exception):
    row: int
    why: str


@dataclass(frozen=True)
class Notation:
    """A file's habits."""

    mark: str = "."
    groups_thousands: bool = False
    assumed: bool = False  # whether no cell of the file proves the mark
    mixed: bool = False  # whether some columns have decimal points, and others commas

    def mark_of(self, column: Scanned) -> str:
        """A column's own cells outweigh the file's habits."""
        return max(_proved(column), key=lambda m: column.count(*PROOFS[m]), default=self.mark)

    def values(self, column: Scanned) -> np.ndarray:
        """A column's numbers, or `UnclearCellError`."""
        mark = self.mark_of(column)
        other = OTHER_MARK[mark]
        if column.count(*PROOFS[other]):
            why = f"but other cells mark decimals with {mark!r}"
            raise UnclearCellError(column.first(*PROOFS[other]), why)
        unclear = _AS_THOUSANDS[mark]
        values = column.values
        if column.count(unclear):
            habit = self.groups_thousands and self.mark == mark
            if not (habit or column.count(PROOFS[mark][1])):
                raise UnclearCellError(
                    column.first(unclear),
                    f"where {other!r} may mark thousands (--decimal {mark}) "
                    f"or decimals (--decimal {other})",
                )
            values = np.where(column.kinds == unclear, np.rint(1000 * values), values)
        if np.isinf(values).any():
            raise UnclearCellError(int(np.isinf(values).argmax()), "which is too large")
        return values


SYMBOLS = frozenset(UNITS)
_AMOUNT = re.compile(
    rf"""(?P<sign>[-+(\u2212]?)
    (?P<currency>[A-Z]{{0,2}}[{UNITS}]|USD|EUR|GBP|CHF|)\s?
    (?P<number>-?\.?[0-9](?:[0-9.,'\u2019\s]*[0-9])?)\s?
    (?P<unit>(?:[^\W\d_]|[{UNITS}°/])(?:[^\W\d_]|[ ./]){{0,11}}(?:(?<=m)[23])?|)
    (?P<close>[-)]?)""",
    re.VERBOSE,
)


class NumberSpelling(NamedTuple):
    """How a column's numbers were written at the fit, which later rows may be too few to show."""

    unit: str = ""
    decimal: str = "."
    date: str = ""  # the format of dates, which count as days


class Amounts(NamedTuple):
    """For each of a column's distinct cells."""

    values: np.ndarray  # NaN for blanks and words
    is_word: np.ndarray
    decimal: str
    dropped: list[str]  # the units and symbols
    guessed: int | None  # a cell such as 1,234, if its mark was taken for thousands without proof


def find_notation(columns: Collection[Scanned], decimal: str | None) -> Notation:
    """The user's word, or what the columns that hold only numbers prove."""
    if decimal is not None:
        return Notation(decimal, groups_thousands=True)
    clear = [c for c in columns if not c.count(Kind.WORD) and len(_proved(c)) == 1]
    if not clear:
        return Notation("," if any(map(_groups_by_points, columns)) else ".", assumed=True)
    mark = "," if any(_proved(column) == [","] for column in clear) else "."
    agreed = all(_proved(column) == [mark] for column in clear)
    grouped = any(column.count(PROOFS[mark][1]) for column in clear)
    return Notation(mark, agreed and grouped, mixed=not agreed)


def _groups_by_points(column: Scanned) -> bool:
    """Whoever writes 980 with no decimals does not write 1.25 as 1.250."""
    if column.mostly_words or not column.count(Kind.POINT_OR_THOUSANDS) or _proved(column):
        return False
    wholes = column.values[(column.kinds == Kind.WHOLE) & ~np.isin(column.values, _NO_DATA)]
    largest = np.abs(wholes).max(initial=0)
    digits = np.rint(1000 * column.values[column.kinds == Kind.POINT_OR_THOUSANDS])
    return bool((1 if (digits % 10 == 0).any() else 100) <= largest < 1000)


def _proved(column: Scanned) -> list[str]:
    return [mark for mark, kinds in PROOFS.items() if column.count(*kinds)]


def common_unit(cells: Iterable[str]) -> str | None:
    """The unit of most of these numbers, or their only symbol. None if most are no numbers."""
    filled = [cell for cell in cells if not is_blank(cell)]
    units = Counter(_unit(match) for match in map(_AMOUNT.fullmatch, filled) if match)
    if 2 * units.total() <= len(filled):
        return None
    ((unit, count),) = units.most_common(1)
    if unit and 2 * count > units.total():
        return unit
    symbols = SYMBOLS & units.keys()
    return min(symbols) if len(symbols) == 1 else ""


def read_amounts(cells: list[str], known_unit: str, notation: Notation) -> Amounts:
    """Without a unit, any symbol is dropped. The accountant's (5) and 5- are -5."""
    accepted = {known_unit} if known_unit else SYMBOLS
    bare = []
    dropped = set()
    for cell in cells:
        match = _AMOUNT.fullmatch(cell)
        if match and ((unit := _unit(match)) in accepted or not unit):
            dropped.add(unit)
            cell = _signed(match)
        bare.append(cell)
    store = CellStore()
    store.load_arrays([np.array([*bare, ""], object)])  # a store has at least one row
    (column,) = scan(store, [0])

    is_word = np.isin(column.kinds, (Kind.WORD, Kind.DECORATED)) | np.isinf(column.values)
    if notation == Notation(assumed=True):  # the units may have hidden the habits
        notation = find_notation([column], None)
    mark = notation.mark_of(column)
    is_word |= np.isin(column.kinds, PROOFS[OTHER_MARK[mark]])
    kinds = np.where(is_word, Kind.BLANK, column.kinds)
    column = Scanned(kinds, np.where(is_word, np.nan, column.values))
    guessed = None
    try:
        values = notation.values(column)
    except UnclearCellError as unclear:
        values = replace(notation, mark=mark, groups_thousands=True).values(column)
        guessed = unclear.row
    return Amounts(values[:-1], is_word[:-1], mark, sorted(dropped - {""}), guessed)


def _unit(match: re.Match[str]) -> str:
    """1 year and 2 years have the same."""
    unit = match["currency"] + match["unit"]
    return unit.removesuffix("s") if len(unit) > 2 else unit


def _signed(match: re.Match[str]) -> str:
    if match["sign"] + match["close"] in ("()", "-"):
        return "-" + match["number"]
    return match["sign"] + match["number"] + match["close"]
