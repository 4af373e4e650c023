"""Where the records of a delimited file start and end, and which separator it uses.

The text is UTF-8 whose lines all end in a line feed. It stays bytes, because one emoji would make
a string of it four times the size.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import NamedTuple

from gpuclust.table.cell_store import clean
from gpuclust.table.headers import SAMPLE

# In order of preference: with decimal commas, a comma splits rows as evenly as the separator.
_SEPARATORS = b"\t", b";", b"|", b","
_LONGEST_RUN = 1_000_000


class Record(NamedTuple):
    line: int
    start: int
    stop: int  # after its line feed
    cells: list[bytes]  # with their quotes, but no padding around those

    def texts(self) -> list[str]:
        bare = (c[1:-1].replace(b'""', b'"') if c.startswith(b'"') else c for c in self.cells)
        return [clean(cell.decode()) for cell in bare]

    def is_empty(self) -> bool:
        return not b"".join(self.cells).replace(b'"', b"").decode().strip()

    def is_blank_line(self) -> bool:
        return len(self.cells) == 1 and not self.cells[0].decode().strip()


def read_record(data: bytes, start: int, separator: bytes, line: int) -> Record:
    stop = data.index(b"\n", start) + 1
    if data.find(b'"', start, stop) < 0:
        return Record(line, start, stop, data[start : stop - 1].split(separator))
    cells: list[bytes] = []
    pattern, position = _cell_pattern(separator), start
    while match := pattern.match(data, position):
        cells.append(match[1] or match[2])
        position = match.end()
        if match[3] == b"\n":
            return Record(line, start, position, cells)
    line += data.count(b"\n", start, position)
    raise ValueError(
        f"line {line}: cell {len(cells) + 1} opens a quote that does not close where the cell "
        f'ends; inside quotes, write a quote as "", or use --skip-line {line}'
    )


def records(data: bytes, separator: bytes) -> Iterator[Record]:
    """Every record but blank lines."""
    start, line = 0, 1
    while start < len(data):
        record = read_record(data, start, separator, line)
        if not record.is_blank_line():
            yield record
        start, line = record.stop, line + data.count(b"\n", start, record.stop)


def find_layout(data: bytes) -> tuple[bytes, int]:
    """The separator that splits most of the first records evenly, and into how many cells."""
    best, best_share = (b",", 1), 0.0
    for separator in _SEPARATORS:
        widths: Counter[int] = Counter()
        with suppress(ValueError):  # quotes make sense under the right separator only
            widths.update(len(record.cells) for record in islice(records(data, separator), SAMPLE))
        width = max(widths, key=lambda width: (widths[width], width), default=1)
        share = widths[width] / (widths.total() + 1)
        if width > 1 and share > best_share:
            best, best_share = (separator, width), share
    return best


class PlainLines:
    """Finds runs of one-line records that need no mending: of this width, with a value each."""

    def __init__(self, separator: bytes, width: int) -> None:
        sep = re.escape(separator)
        cell = rb'(?:"(?:[^"\n]++|"")*+"|[^%b"\n]*+)' % sep
        empty = rb'(?:[ \t"%b]|\xc2\xa0)*+\n' % sep
        line = rb"(?!%b)(?:%b%b){%d}%b\n" % (empty, cell, sep, width - 1, cell)
        self._run, self._empty = re.compile(rb"(?:%b){0,512}+" % line), re.compile(b"\n" + empty)
        self._skeleton = separator * (width - 1) + b"\n"
        self._flesh = bytes(set(range(256)) - set(separator + b'"\n'))

    def at(self, data: bytes, start: int) -> bytes:
        """A run from this byte on, if there is one."""
        found = self._run.match(data, start)
        stop = found.end() if found else start
        # The pattern is slow. Where it finds no fault, try the next lines by their separators.
        reach = min(start + 16 * (stop - start), start + _LONGEST_RUN)
        end = max(data.rfind(b"\n", stop, reach) + 1, stop)
        bones = data[stop:end].translate(None, self._flesh)
        regular = bones == self._skeleton * (len(bones) // len(self._skeleton))
        return data[
            start : end if regular and not self._empty.search(data, stop - 1, end) else stop
        ]


@cache
def _cell_pattern(separator: bytes) -> re.Pattern[bytes]:
    ends = re.escape(separator) + rb"\n"
    return re.compile(rb'(?: *+("(?:[^"]++|"")*+") *+|(?! *")([^%b]*+))([%b])' % (ends, ends))
