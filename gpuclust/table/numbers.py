"""Which cells are numbers, and so which columns."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gpuclust.table.source import quote

_DECIMAL = r"[-+\u2212]?(?:[0-9]+(?:{0}[0-9]*)?|{0}[0-9]+)(?:[eE][-+]?[0-9]+)?"
_POINT_NUMBER = re.compile(_DECIMAL.format(r"\."))
_COMMA_NUMBER = re.compile(_DECIMAL.format(","))
# 1,234 and 1.234 are whole numbers in one country and fractions in the next.
_MAYBE_THOUSANDS = re.compile(r"[-+\u2212]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_FORMATTED = re.compile(
    r"[-+(]?[$€£¥₹]?\s?-?(?:[0-9]{1,3}(?:[\s,.'\u2019][0-9]{3})+|[0-9]+)(?:[.,][0-9]+)?"
    r"\s?[%$€£¥₹]?[-)]?"
)
_CODE = re.compile(r"0[0-9]+")
# A whole column, each cell followed by a NUL, which no file contains.
_CLEAN_FLOATS = re.compile(r"(?:(?!0[0-9])-?[0-9]{1,99}+(?:\.[0-9]*+)?+(?:e[-+][0-9]{2})?+\0)++")

_MISSING_TEXT = ("", "?")
_MISSING_NUMBER = frozenset((*_MISSING_TEXT, "na", "n/a", "#n/a", "nan", "null", "none"))


def is_blank(cell: str) -> bool:
    """Whether a cell is missing, given that it stands among numbers."""
    return cell.casefold() in _MISSING_NUMBER


def is_plain_number(cell: str) -> bool:
    """Whether a cell is a number with at most a decimal point and an exponent."""
    return _POINT_NUMBER.fullmatch(cell) is not None


def looks_numeric(cell: str) -> bool:
    """Whether a person would call a cell a number, in whatever notation."""
    return any(form.fullmatch(cell) for form in (_POINT_NUMBER, _COMMA_NUMBER, _FORMATTED))


def has_decimal_commas(cells: pd.DataFrame) -> bool:
    """Whether some column can only be read as numbers with decimal commas."""
    for _, column in cells.items():
        if "," not in "".join(column.tolist()):
            continue
        filled = [cell for cell in map(str.strip, column.unique()) if not is_blank(cell)]
        if all(map(_COMMA_NUMBER.fullmatch, filled)) and any(_proves(",", c) for c in filled):
            return True
    return False


def parse_column(
    cells: pd.Series, lines: Sequence[int], decimal_commas: bool = False
) -> tuple[np.ndarray, str | None]:
    """A column as numbers if it all reads so, else as text, with a doubt if it nearly does.

    `decimal_commas` says that the file has them, which settles what 1,234 is and unsettles 1.234.
    """
    joined = "\0".join(cells.tolist()) + "\0"
    if "." in joined and not decimal_commas and _CLEAN_FLOATS.fullmatch(joined):
        return cells.to_numpy(dtype=np.float64), None  # the usual case, without a loop over cells

    codes, distinct = pd.factorize(cells)
    words = [cell.strip() for cell in distinct.tolist()]
    text = np.array([None if word in _MISSING_TEXT else word for word in words], dtype=object)
    filled = {i: word for i, word in enumerate(words) if not is_blank(word)}
    if not filled and text.any():
        return text[codes], None

    def cell_at(i: int) -> str:
        return f"line {lines[int(np.argmax(codes == i))]} has {quote(words[i])}"

    mark, form = ".", _POINT_NUMBER
    if sum("," in word for word in filled.values()) > sum("." in word for word in filled.values()):
        mark, form = ",", _COMMA_NUMBER
    others = [i for i, word in filled.items() if not form.fullmatch(word)]
    if others:
        counts = np.bincount(codes)
        wordy = [i for i in others if not looks_numeric(words[i])]
        if 2 * counts[wordy].sum() > counts[list(filled)].sum():
            return text[codes], None
        return text[codes], f"{cell_at((wordy or others)[0])}, which is not a plain number"
    if any(_CODE.fullmatch(word) for word in filled.values()):
        return text[codes], None
    if (mark == ",") != decimal_commas and not any(_proves(mark, w) for w in filled.values()):
        for i, word in filled.items():
            if mark in word:
                return text[codes], f"{cell_at(i)}, where {mark!r} may mark thousands or decimals"
    numbers = _to_numbers(filled, len(words))
    if np.isinf(numbers).any():
        return text[codes], f"{cell_at(int(np.argmax(np.isinf(numbers))))}, which is too large"
    return numbers[codes], None


def to_float(cell: str) -> float:
    """The value of a number with a decimal point or a decimal comma."""
    return float(cell.replace(",", ".").replace("\u2212", "-"))


def _proves(mark: str, cell: str) -> bool:
    return mark in cell and not _MAYBE_THOUSANDS.fullmatch(cell)


def _to_numbers(filled: dict[int, str], size: int) -> np.ndarray:
    if len(filled) == size:
        try:
            return np.array([int(word) for word in filled.values()], dtype=np.int64)
        except (ValueError, OverflowError):
            pass
    numbers = np.full(size, np.nan)
    numbers[list(filled)] = [to_float(word) for word in filled.values()]
    return numbers
