"""Whether a point or a comma marks decimals, where a cell alone does not say."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gpuclust.table.cell_kinds import Kind, Scanned

_PROOFS = {".": (Kind.POINT, Kind.GROUPED_POINT), ",": (Kind.COMMA, Kind.GROUPED_COMMA)}
_AS_THOUSANDS = {".": Kind.COMMA_OR_THOUSANDS, ",": Kind.POINT_OR_THOUSANDS}


class UnclearCellError(Exception):
    def __init__(self, row: int, why: str) -> None:
        self.row, self.why = row, why


@dataclass(frozen=True)
class Notation:
    """A file's habits."""

    mark: str = "."
    groups_thousands: bool = False

    def values(self, column: Scanned) -> np.ndarray:
        """A column's numbers, or `UnclearCellError`. Its own cells outweigh the file's habits."""
        marks = sorted(_proved(column), key=lambda mark: -column.count(*_PROOFS[mark]))
        if len(marks) == 2:
            raise UnclearCellError(
                column.first(*_PROOFS[marks[1]]), f"but other cells mark decimals with {marks[0]!r}"
            )
        mark = marks[0] if marks else self.mark
        unclear, values = _AS_THOUSANDS[mark], column.values
        if column.count(unclear):
            habit = self.groups_thousands and self.mark == mark
            if not (habit or column.count(_PROOFS[mark][1])):
                other = "," if mark == "." else "."
                raise UnclearCellError(
                    column.first(unclear),
                    f"where {other!r} may mark thousands (--decimal {mark}) "
                    f"or decimals (--decimal {other})",
                )
            values = np.where(column.kinds == unclear, np.rint(1000 * values), values)
        if np.isinf(values).any():
            raise UnclearCellError(int(np.isinf(values).argmax()), "which is too large")
        return values


def find_notation(columns: Iterable[Scanned], decimal: str | None) -> Notation:
    """The user's word, or what the columns that hold only numbers prove."""
    if decimal is not None:
        return Notation(decimal, groups_thousands=True)
    clear = [c for c in columns if not c.count(Kind.WORD) and len(_proved(c)) == 1]
    mark = "," if any(_proved(column) == [","] for column in clear) else "."
    agreed = all(_proved(column) == [mark] for column in clear)
    return Notation(mark, agreed and any(column.count(_PROOFS[mark][1]) for column in clear))


def _proved(column: Scanned) -> list[str]:
    return [mark for mark, kinds in _PROOFS.items() if column.count(*kinds)]
