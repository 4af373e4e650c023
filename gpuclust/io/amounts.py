"""Numbers in a column of text: with a currency sign or a unit, or among words such as Unknown."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuclust.io.cell_kinds import Kind, Scanned, scan
from gpuclust.io.cell_store import CellStore
from gpuclust.io.notation import OTHER_MARK, PROOFS, Notation, UnclearCellError, find_notation
from gpuclust.io.numbers import UNITS, is_blank

SYMBOLS = frozenset(UNITS)
_AMOUNT = re.compile(
    rf"""(?P<sign>[-+(\u2212]?)
    (?P<currency>[A-Z]{{0,2}}[{UNITS}]|USD|EUR|GBP|CHF|)\s?
    (?P<number>-?\.?[0-9](?:[0-9.,'\u2019\s]*[0-9])?)\s?
    (?P<unit>(?:[^\W\d_]|[{UNITS}°/])(?:[^\W\d_]|[ ./]){{0,11}}(?:(?<=m)[23])?|)
    (?P<close>[-)]?)""",
    re.VERBOSE,
)


class Spelling(NamedTuple):
    """How a column's numbers were written at the fit, which later rows may be too few to show."""

    unit: str = ""
    decimal: str = "."


class Amounts(NamedTuple):
    """For each of a column's distinct cells."""

    values: np.ndarray  # NaN for blanks and words
    is_word: np.ndarray
    decimal: str
    dropped: list[str]  # the units and symbols
    guessed: int | None  # a cell such as 1,234, if its mark was taken for thousands without proof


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
