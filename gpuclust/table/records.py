"""Where the records of a delimited file start and end, and which separator it uses."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import NamedTuple

# In order of preference: with decimal commas, a comma splits rows as evenly as the separator.
_SEPARATORS = "\t;|,"
_SAMPLE = 200


class Record(NamedTuple):
    line: int
    text: str  # without padding around quoted cells
    width: int
    empty: bool


def records(text: str, separator: str) -> Iterator[Record]:
    """Every record but blank lines. `text` ends in a line feed."""
    start, line = 0, 1
    while start < len(text):
        end = text.index("\n", start)
        record = text[start:end]
        if '"' in record:
            cells, end = _scan(text, start, separator, line)
            record = separator.join(cells)
            yield Record(line, record, len(cells), not record.replace('"', "").strip(separator))
            line += record.count("\n")
        elif record.strip():
            empty = not record.replace(separator, "").strip()
            yield Record(line, record, record.count(separator) + 1, empty)
        start, line = end + 1, line + 1


def split(record: Record, separator: str) -> list[str]:
    """A record's cells, unquoted and trimmed."""
    cells, _ = _scan(record.text + "\n", 0, separator, record.line)
    return [(c[1:-1].replace('""', '"') if c.startswith('"') else c).strip() for c in cells]


def find_layout(text: str) -> tuple[str, int]:
    """The separator that splits most of the first records evenly, and into how many cells."""
    best, best_share = (",", 1), 0.0
    for separator in _SEPARATORS:
        widths: Counter[int] = Counter()
        with suppress(ValueError):  # quotes make sense under the right separator only
            widths.update(record.width for record in islice(records(text, separator), _SAMPLE))
        width = max(widths, key=lambda width: (widths[width], width), default=1)
        share = widths[width] / (widths.total() + 1)
        if width > 1 and share > best_share:
            best, best_share = (separator, width), share
    return best


def _scan(text: str, start: int, separator: str, line: int) -> tuple[list[str], int]:
    """The cells, quotes kept, of the record at `start`, and the offset of its line feed."""
    cells: list[str] = []
    pattern, position = _cell_pattern(separator), start
    while match := pattern.match(text, position):
        cells.append(match[1] or match[2])
        position = match.end()
        if text[position - 1] == "\n":
            return cells, position - 1
    line += text.count("\n", start, position)
    raise ValueError(
        f"line {line}: cell {len(cells) + 1} opens a quote that does not close where the cell "
        'ends; inside quotes, write a quote as ""'
    )


@cache
def _cell_pattern(separator: str) -> re.Pattern[str]:
    ends = re.escape(separator) + r"\n"
    return re.compile(rf'(?: *+("(?:[^"]++|"")*+") *+|(?! *")([^{ends}]*+))[{ends}]')
