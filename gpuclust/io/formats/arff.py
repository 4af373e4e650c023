"""Weka's attribute-relation file format, dense and sparse."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.data.wording import quoted
from gpuclust.io.cells.kinds import plain_number
from gpuclust.io.cells.store import CellStore, check_memory
from gpuclust.io.cells.values import read_columns
from gpuclust.io.source import FileTable

_ISO_8601 = "yyyy-MM-dd'T'HH:mm:ss"

# Dates have the patterns of Java's SimpleDateFormat.
# The directive for a letter written once, twice, three times, and four times or more.
_DIRECTIVES = {
    "y": "YyYY",
    "M": "mmbB",
    "d": "dddd",
    "D": "jjjj",
    "E": "aaaA",
    "a": "pppp",
    "H": "HHHH",
    "h": "IIII",
    "m": "MMMM",
    "s": "SSSS",
    "S": "ffff",
    "z": "ZZZZ",
    "Z": "zzzz",
    "X": "zzzz",
}
_DATE_PART = re.compile(r"'((?:[^']|'')*)'|([A-Za-z])\2*|%")


class Mark(Enum):
    """A character with a meaning of its own, which it loses inside quotes."""

    OPEN = "{"
    CLOSE = "}"
    COMMA = ","
    MISSING = "?"


Token = str | Mark

_MARKS = {mark.value: mark for mark in Mark}
_TOKEN = re.compile(
    r"""'(?:[^'\\]++|\\.)*+' | "(?:[^"\\]++|\\.)*+" | %.* | [^\s{},%'"][^\s{},%]*+ | \S""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\(u[0-9a-cefA-CEF][0-9a-fA-F]{3}|u[dD][0-7][0-9a-fA-F]{2}|[0-7]{1,3}|.)")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}


Row = list[str | None]


@dataclass(frozen=True)
class Attribute:
    """A declared column."""

    parse: Any  # from a cell to its value; None if the column has no type
    dtype: Any = object
    omitted: str | None = None  # its value in a sparse row that does not list it


def parse_arff(text: list[str], decimal: str | None = None) -> FileTable:
    attributes: dict[str, Attribute] = {}
    rows: list[Row] = []
    lines: list[int] = []
    in_data = weighted = False
    for number, line in enumerate(text, start=1):
        try:
            if not (tokens := _tokenize(line)):
                continue
            if not in_data:
                if in_data := _declare(tokens, attributes, line):
                    way_out = "Sparse rows are read in full, so keep fewer attributes."
                    check_memory(len(text) - number, len(attributes), way_out)
                continue
            tokens, weight = _take_weight(tokens)
            weighted = weighted or weight != 1
            rows.append(_read_row(tokens, attributes))
            lines.append(number)
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
    if not rows:
        raise ValueError("there are no rows below @data" if in_data else "there is no @data line")

    columns = dict(zip(attributes, zip(*rows, strict=True), strict=True))
    store = CellStore()
    store.load_arrays(
        [np.array(["?" if c is None else c for c in cells], object) for cells in columns.values()]
    )
    positions = {name: i for i, name in enumerate(columns)}
    table = FileTable(store, list(columns), np.array(lines), positions=positions)
    untyped = {name: i for name, i in positions.items() if attributes[name].parse is None}
    values = read_columns(table, untyped, decimal)
    for name, attribute in attributes.items():
        if attribute.parse is not None:
            values[name] = _convert(name, attribute, columns[name], lines)
    table.values = pd.DataFrame({name: values[name] for name in columns})
    table.label = next((name for name in attributes if name.lower() == "class"), None)
    if weighted:
        table.notes.append("instance weights are ignored: every row counts once")
    return table


def _declare(tokens: list[Token], attributes: dict[str, Attribute], line: str) -> bool:
    """Take in a line of the header, and say whether it was the last."""
    keyword, *rest = tokens
    match str(keyword).lower(), rest:
        case "@relation", _:
            return False
        case "@attribute", [str(name), *kind]:
            if name in attributes:
                raise ValueError(f"two attributes are named {quoted(name)}; rename one")
            attributes[name] = _read_type(name, kind)
            return False
        case "@data", []:
            if not attributes:
                raise ValueError("no @attribute comes before @data")
            return True
    raise ValueError(
        f"expected @relation, @attribute NAME TYPE or @data, not {quoted(line.strip())}"
    )


def _read_type(name: str, tokens: list[Token]) -> Attribute:
    if not tokens:
        return Attribute(None, omitted="0")
    kind, *rest = tokens
    if kind is Mark.OPEN:
        if rest[-1:] != [Mark.CLOSE]:
            raise ValueError(f"the values of {quoted(name)} must end with }} on the same line")
        return _nominal([level for level in _values_of(rest[:-1]) if level is not None])
    match str(kind).lower(), rest:
        case "numeric" | "real" | "integer", _ if not rest or str(rest[0]).startswith(("[", "(")):
            return Attribute(_number, np.float64, omitted="0")  # a range may follow the type
        case "string", []:
            return Attribute(str)
        case "date", []:
            return Attribute(_date_parser(_ISO_8601), "datetime64[us]")
        case "date", [str(pattern)]:
            return Attribute(_date_parser(pattern), "datetime64[us]")
        case "relational", _:
            raise ValueError(
                f"{quoted(name)} is relational (a table in each cell), which is not supported; "
                "flatten it to one value a cell"
            )
    raise ValueError(
        f"the type of {quoted(name)} must be numeric, string, date or {{values}}; "
        "a name or a date format with spaces needs quotes"
    )


def _nominal(levels: list[str]) -> Attribute:
    codes = {level: code for code, level in enumerate(dict.fromkeys(levels))}

    def parse(cell: str) -> int:
        if cell not in codes:
            raise ValueError(f"{quoted(cell)} is not among its declared values")
        return codes[cell]

    return Attribute(parse, pd.CategoricalDtype(list(codes)), omitted=next(iter(codes), None))


def _number(cell: str) -> float:
    if cell.lower() == "nan":
        return math.nan
    if (value := plain_number(cell.strip())) is None or math.isinf(value):
        raise ValueError(f"{quoted(cell)} is not a finite number; write ? for a missing value")
    return value


def _take_weight(tokens: list[Token]) -> tuple[list[Token], float | None]:
    match tokens:
        case [*row, Mark.OPEN, str(weight), Mark.CLOSE] if row and plain_number(weight) is not None:
            return row[:-1] if row[-1] is Mark.COMMA else row, plain_number(weight)
    return tokens, 1.0


def _read_row(tokens: list[Token], attributes: dict[str, Attribute]) -> Row:
    if tokens[:1] == [Mark.OPEN] and tokens[-1] is Mark.CLOSE:
        return _read_sparse_row(_values_of(tokens[1:-1]), attributes)
    row = _values_of(tokens)
    if len(row) != len(attributes):
        advice = "; a value with a space, a comma or a % needs quotes"
        raise ValueError(f"expected {len(attributes)} values but found {len(row)}{advice}")
    return row


def _read_sparse_row(pairs: Row, attributes: dict[str, Attribute]) -> Row:
    if len(pairs) % 2:
        raise ValueError("a sparse row holds pairs of an index and a value, as in {0 2.5, 3 yes}")
    row = [attribute.omitted for attribute in attributes.values()]
    seen = set()
    for word, value in zip(pairs[::2], pairs[1::2], strict=True):
        index = int(word) if word and word.isdecimal() else -1
        if not 0 <= index < len(row) or index in seen:
            raise ValueError(
                f"the sparse index {quoted(word or '?')} is repeated or not in 0 to {len(row) - 1}"
            )
        seen.add(index)
        row[index] = value
    return row


def _convert(name: str, attribute: Attribute, column: Sequence[Any], lines: list[int]) -> Any:
    dtype = attribute.dtype
    nominal = isinstance(dtype, pd.CategoricalDtype)
    parsed: dict[str | None, Any] = {None: -1 if nominal else None}
    for line, cell in zip(lines, column, strict=True):
        if cell is not None and cell not in parsed:
            try:
                parsed[cell] = attribute.parse(cell)
            except ValueError as error:
                raise ValueError(f"line {line}: attribute {quoted(name)}: {error}") from None
    values = [parsed[cell] for cell in column]
    return pd.Categorical.from_codes(values, dtype=dtype) if nominal else np.array(values, dtype)


def _tokenize(line: str) -> list[Token]:
    """Values, unquoted, and marks, up to a comment."""
    tokens: list[Token] = []
    for word in _TOKEN.findall(line):
        if word[0] == "%":
            break
        if word[0] not in "'\"":
            tokens.append(_MARKS.get(word, word))
        elif len(word) > 1:
            tokens.append(_ESCAPE.sub(_unescape, word[1:-1]))
        else:
            raise ValueError(f"a quote is not closed in {quoted(line.strip())}")
    return tokens


def _values_of(tokens: list[Token]) -> list[str | None]:
    """The values in a list separated by commas or spaces, with None for a missing one."""
    values: list[str | None] = []
    previous: Token = Mark.COMMA
    for token in tokens:
        if isinstance(token, str):
            values.append(token)
        elif token is Mark.MISSING:
            values.append(None)
        elif token is not Mark.COMMA:
            raise ValueError(f"{token.value!r} is out of place; a value with braces needs quotes")
        elif previous is Mark.COMMA:
            raise ValueError(f"value {len(values) + 1} is empty; write ? for a missing value")
        previous = token
    return values


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    if code[0] in "01234567":
        return chr(int(code, 8))
    if len(code) > 1:
        return chr(int(code[1:], 16))
    return _CONTROLS.get(code, code if code in "\\'\"%" else match[0])


def _date_parser(pattern: str) -> Callable[[str], datetime]:
    """A function that reads dates in that pattern. Times with an offset come back in UTC."""

    def translate(part: re.Match[str]) -> str:
        literal, letter = part.groups()
        if letter is None:
            return "'" if literal == "" else (literal or "%").replace("''", "'").replace("%", "%%")
        if letter not in _DIRECTIVES:
            raise ValueError(f"{letter!r} in the date format {quoted(pattern)} is not supported")
        return "%" + _DIRECTIVES[letter][min(len(part[0]), 4) - 1]

    directives = _DATE_PART.sub(translate, pattern)

    def parse(text: str) -> datetime:
        try:
            moment = datetime.strptime(text, directives)
            return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
        except (ValueError, OverflowError, re.error):
            raise ValueError(
                f"{quoted(text)} is not a date of the form {quoted(pattern)}"
            ) from None

    return parse
