"""Weka's attribute-relation file format, dense and sparse."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.io.arff_tokens import Mark, Token, tokenize, values_of
from gpuclust.io.cell_store import CellStore, check_memory
from gpuclust.io.cell_values import read_columns
from gpuclust.io.java_dates import ISO_8601, date_parser
from gpuclust.io.numbers import plain_number
from gpuclust.io.source import Table, quote

Row = list[str | None]


@dataclass(frozen=True)
class Attribute:
    """A declared column."""

    parse: Any  # from a cell to its value; None if the column has no type
    dtype: Any = object
    omitted: str | None = None  # its value in a sparse row that does not list it


def parse_arff(text: list[str], decimal: str | None = None) -> Table:
    attributes: dict[str, Attribute] = {}
    rows: list[Row] = []
    lines: list[int] = []
    in_data = weighted = False
    for number, line in enumerate(text, start=1):
        try:
            if not (tokens := tokenize(line)):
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
    table = Table(store, list(columns), np.array(lines), positions=positions)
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
                raise ValueError(f"two attributes are named {quote(name)}; rename one")
            attributes[name] = _read_type(name, kind)
            return False
        case "@data", []:
            if not attributes:
                raise ValueError("no @attribute comes before @data")
            return True
    raise ValueError(
        f"expected @relation, @attribute NAME TYPE or @data, not {quote(line.strip())}"
    )


def _read_type(name: str, tokens: list[Token]) -> Attribute:
    if not tokens:
        return Attribute(None, omitted="0")
    kind, *rest = tokens
    if kind is Mark.OPEN:
        if rest[-1:] != [Mark.CLOSE]:
            raise ValueError(f"the values of {quote(name)} must end with }} on the same line")
        return _nominal([level for level in values_of(rest[:-1]) if level is not None])
    match str(kind).lower(), rest:
        case "numeric" | "real" | "integer", _ if not rest or str(rest[0]).startswith(("[", "(")):
            return Attribute(_number, np.float64, omitted="0")  # a range may follow the type
        case "string", []:
            return Attribute(str)
        case "date", []:
            return Attribute(date_parser(ISO_8601), "datetime64[us]")
        case "date", [str(pattern)]:
            return Attribute(date_parser(pattern), "datetime64[us]")
        case "relational", _:
            raise ValueError(
                f"{quote(name)} is relational (a table in each cell), which is not supported; "
                "flatten it to one value a cell"
            )
    raise ValueError(
        f"the type of {quote(name)} must be numeric, string, date or {{values}}; "
        "a name or a date format with spaces needs quotes"
    )


def _nominal(levels: list[str]) -> Attribute:
    codes = {level: code for code, level in enumerate(dict.fromkeys(levels))}

    def parse(cell: str) -> int:
        if cell not in codes:
            raise ValueError(f"{quote(cell)} is not among its declared values")
        return codes[cell]

    return Attribute(parse, pd.CategoricalDtype(list(codes)), omitted=next(iter(codes), None))


def _number(cell: str) -> float:
    if cell.lower() == "nan":
        return math.nan
    if (value := plain_number(cell.strip())) is None or math.isinf(value):
        raise ValueError(f"{quote(cell)} is not a finite number; write ? for a missing value")
    return value


def _take_weight(tokens: list[Token]) -> tuple[list[Token], float | None]:
    match tokens:
        case [*row, Mark.OPEN, str(weight), Mark.CLOSE] if row and plain_number(weight) is not None:
            return row[:-1] if row[-1] is Mark.COMMA else row, plain_number(weight)
    return tokens, 1.0


def _read_row(tokens: list[Token], attributes: dict[str, Attribute]) -> Row:
    if tokens[:1] == [Mark.OPEN] and tokens[-1] is Mark.CLOSE:
        return _read_sparse_row(values_of(tokens[1:-1]), attributes)
    row = values_of(tokens)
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
                f"the sparse index {quote(word or '?')} is repeated or not in 0 to {len(row) - 1}"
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
                raise ValueError(f"line {line}: attribute {quote(name)}: {error}") from None
    values = [parsed[cell] for cell in column]
    return pd.Categorical.from_codes(values, dtype=dtype) if nominal else np.array(values, dtype)
