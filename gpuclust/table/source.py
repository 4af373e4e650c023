"""What every reader returns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd


@dataclass(frozen=True)
class Table:
    """A file's values, and enough of its text to write it back and to point at a cell."""

    values: pd.DataFrame  # typed, under unique names
    cells: pd.DataFrame  # the same shape, as text, under the header as written
    lines: Sequence[int]  # the line of the file on which each row starts
    doubts: dict[str, str] = field(default_factory=dict)  # why a nearly numeric column is text
    label: str | None = None  # the column that the format marks as the known class


def check_unique(names: Sequence[str], line: int) -> None:
    """Refuse a header in which a name, and so a command-line option, would be ambiguous."""
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"line {line}: {count} columns are named {quote(name)}; rename one")


def quote(text: str) -> str:
    """A cell as messages show it: in quotes, on one line and short."""
    return repr(text if len(text) <= 60 else text[:57] + "...")
