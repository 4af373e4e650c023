"""Where the records of delimited text start and end, and which separator it uses."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec, module_from_spec
from itertools import repeat
from statistics import multimode
from typing import Any, NamedTuple

from gpuclust.io.headers import SAMPLE

# In order of preference: with decimal commas, a comma splits rows as evenly as the separator.
_SEPARATORS = "\t;|,"
# One name above lines such as 44992,81.
_ONE_COLUMN_WITH_COMMAS = re.compile(r"\s*+[^,;|\t\n]++\n(?:\s*+-?[0-9]++(?:,[0-9]++)? *+\n)++\s*")
_LONGEST_PREAMBLE = 100_000  # characters

# A cell may hold a whole document. The limit is the module's, so we raise it in a copy of our own.
_spec: Any = find_spec("_csv")
_spec.loader.exec_module(csv := module_from_spec(_spec))
csv.field_size_limit(1 << 28)


class Record(NamedTuple):
    line: int
    lines: list[str]  # as written
    cells: list[str]

    def is_blank_line(self) -> bool:
        return len(self.cells) <= 1 and self.lines[0].isspace()


def records(lines: Iterable[str], separator: str, line: int = 1) -> Iterator[Record]:
    """Takes no more lines than the records that it has given."""
    padding = re.compile(f'" +(?=[{separator}\n])')
    written = []

    def unpadded(text: str) -> str:
        written.append(text)
        return padding.sub('"', text)

    source = map(unpadded, lines)
    try:
        for cells in csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True):
            if '" ' in (text := "".join(written)):  # inside quotes, that was no padding
                (cells,) = csv.reader([text], delimiter=separator, skipinitialspace=True)
            yield Record(line, written.copy(), cells)
            line += len(written)
            written.clear()
    except csv.Error:
        raise ValueError(
            f"line {line}: a cell opens a quote that does not close where the cell ends (at a tab "
            f'or one of ,;|); inside quotes, write a quote as "", or use --skip-line {line}'
        ) from None


def first_records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    """Enough to get past a preamble and to judge the columns."""
    count = size = 0
    for record in records(lines, separator):
        yield record
        count += not record.is_blank_line()
        size += sum(map(len, record.lines))
        if count >= SAMPLE and size >= _LONGEST_PREAMBLE:
            return


def find_layout(lines: list[str]) -> tuple[str, int]:
    """The separator that splits most of the first records evenly, and into how many cells."""
    if _ONE_COLUMN_WITH_COMMAS.fullmatch("".join(lines)):
        return ";", 1
    best = (",", 1)
    best_share = 0.0
    for separator in _SEPARATORS:
        widths: list[int] = []
        with suppress(ValueError):  # quotes make sense under the right separator only
            found = first_records(lines, separator)
            widths.extend(len(record.cells) for record in found if not record.is_blank_line())
        width = max(multimode(widths), default=1)
        if width == 1 and len(set(widths[-5:])) == 1:  # a preamble may outnumber the rows
            width = widths[-1]
        share = widths.count(width) / (len(widths) + 1)
        if width > 1 and share > best_share:
            best = (separator, width)
            best_share = share
    return best


def are_plain(lines: list[str], separator: str, width: int) -> bool:
    """Whether each line is a row of this width, with a value and with no padded quote."""
    if not all(map(str.strip, lines, repeat(f'{separator}" \t\xa0\n'))):
        return False
    if '"' not in (text := "".join(lines)):
        return set(map(str.count, lines, repeat(separator))) == {width - 1}
    with suppress(csv.Error):
        widths = map(len, csv.reader(lines, delimiter=separator, strict=True))
        return ' "' not in text and list(widths) == [width] * len(lines)
    return False
