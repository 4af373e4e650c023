"""Whether a point or a comma marks decimals, where a cell alone does not say."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from gpuclust.io.cell_kinds import Kind, Scanned

PROOFS = {".": (Kind.POINT, Kind.GROUPED_POINT), ",": (Kind.COMMA, Kind.GROUPED_COMMA)}
OTHER_MARK = {".": ",", ",": "."}
_AS_THOUSANDS = {".": Kind.COMMA_OR_THOUSANDS, ",": Kind.POINT_OR_THOUSANDS}
_NO_DATA = (-1, -9, -99, -999, 999)  # codes, which instruments write without decimals


class UnclearCellError(Exception):
    def __init__(self, row: int, why: str) -> None:
        self.row = row
        self.why = why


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
