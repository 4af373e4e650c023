"""From the cells of a database to those of an `Encoding`, in steps that each read the one before.

A numeric column ends as its encoded value, and a categorical one as its row of `level_points`.
"""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuclust.io.cells.numbers import OTHER_MARK, NumberSpelling
from gpuclust.table.features import Encoding, Scaling
from gpuclust.table.methods import MIXED, PRESENCE
from gpuclust.table.sql.dialects import Dialect

_NEW_LEVEL = "0"
_BLANK = "1"
_FIRST_LEVEL = 2
_KNOTS_A_CASE = 32
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?")  # as the level of a number is named
_MIDNIGHT = " 00:00:00"
_TRUTHS = {("true", "1"): ("1", "true", "yes", "t"), ("false", "0"): ("0", "false", "no", "f")}


class Steps(NamedTuple):
    """One column's expression in each step."""

    cells: str
    parsed: str
    limited: str
    scaled: str


@dataclass(frozen=True)
class CellReader:
    dialect: Dialect
    encoding: Encoding
    spellings: Mapping[Hashable, NumberSpelling]
    as_file: bool  # whether text means what it does in a file, where ? is a blank and 1.0 is 1

    def numeric(self, position: int, cell: str, x: str) -> Steps:
        """`x` is the column's name in every step."""
        dialect = self.dialect
        name = self.encoding.numeric[position]
        spelling = self.spellings[name]
        scaling = self.encoding.scalings[position]
        if (order := self.encoding.orders.get(name)) is not None:
            ranks = {word: dialect.literal(rank) for word, rank in order.items() if rank == rank}
            cells = self._level(cell, list(order))
            parsed = self._by_level(x, ranks, "CAST(NULL AS DOUBLE PRECISION)")
        elif spelling.date:
            cells = dialect.days.format(cell)
            parsed = x
        else:
            is_text = dialect.is_text.format(cell)
            cells = dialect.cleaned.format(cell, self._bare(cell, spelling), is_text=is_text)
            parsed = dialect.number.format(x)
        return Steps(cells, parsed, self._limited(x, scaling), self._scaled(x, scaling))

    def categorical(self, position: int, cell: str, x: str) -> Steps:
        levels = self.encoding.levels[position]
        rows = dict.fromkeys(("", "?") if self.as_file else ("",), _BLANK)
        rows |= {level: str(row) for row, level in enumerate(levels, _FIRST_LEVEL)}
        parsed = self._by_level(f"coalesce({x}, '')", rows, _NEW_LEVEL)
        return Steps(self._level(cell, levels), parsed, x, x)

    def _bare(self, cell: str, spelling: NumberSpelling) -> str:
        """The text of an amount such as $1,234.50 or 12,5 kg, as that of a plain number."""
        unit = spelling.unit
        dropped = [f"{unit}s", unit] if len(unit) > 1 else [unit] if unit else []
        text = f"CAST({cell} AS TEXT)"
        for part in (*dropped, OTHER_MARK[spelling.decimal]):
            text = f"replace({text}, {self.dialect.string(part)}, '')"
        return f"trim({text})" if spelling.decimal == "." else f"trim(replace({text}, ',', '.'))"

    def _level(self, cell: str, levels: Sequence[str]) -> str:
        """The name of a cell's level, though a database may hold it as a number, truth or date."""
        dialect = self.dialect
        text = dialect.trimmed(cell)
        aliases = {own.removesuffix(_MIDNIGHT): own for own in levels if own.endswith(_MIDNIGHT)}
        lowered = {level.lower(): level for level in reversed(levels)}
        for spellings, words in _TRUTHS.items():
            if level := next((lowered[word] for word in words if word in lowered), None):
                aliases |= dict.fromkeys(spellings, level)
        are_numbers = [bool(_NUMBER.fullmatch(level)) for level in levels]
        if not (aliases or any(are_numbers)):
            return text
        own = f"CAST({cell} AS TEXT)"
        has_decimals = f"{own} LIKE '%.%' AND {own} NOT LIKE '%e%'"
        plain = f"CASE WHEN {has_decimals} THEN rtrim(rtrim({text}, '0'), '.') ELSE {text} END"
        named = {alias: dialect.string(level) for alias, level in aliases.items() if alias != level}
        typed = self._by_level(plain, named | {"nan": "NULL", "NaN": "NULL"}, plain)
        if self.as_file and all(are_numbers):
            return typed
        return f"CASE WHEN {dialect.is_text.format(cell)} THEN {text} ELSE {typed} END"

    def _by_level(self, text: str, results: Mapping[str, str], otherwise: str) -> str:
        whens = (
            f"WHEN {self.dialect.string(level)} THEN {result}"
            for level, result in results.items()
            if self.dialect.holds(level)
        )
        return f"CASE {text} {' '.join(whens)} ELSE {otherwise} END"

    def _limited(self, x: str, scaling: Scaling) -> str:
        """A bin, a rank, or the value within its limits."""
        literal = self.dialect.literal
        if scaling.knots is not None and scaling.ranks is not None:
            return self._interpolated(x, scaling.knots, scaling.ranks)
        if scaling.knots is not None:
            whens = [
                f"WHEN {x} <= {literal(edge)} THEN {i}" for i, edge in enumerate(scaling.knots)
            ]
            return f"CASE WHEN {x} IS NULL THEN -1 {' '.join(whens)} ELSE {len(whens)} END"
        whens = [
            f"WHEN {x} {beyond} {literal(limit)} THEN {literal(limit)}"
            for beyond, limit in zip("<>", scaling.own_limits, strict=True)
            if np.isfinite(limit)
        ]
        return f"CASE {' '.join(whens)} ELSE {x} END" if whens else x

    def _interpolated(self, x: str, knots: np.ndarray, ranks: np.ndarray) -> str:
        """As `np.interp`, by a search in two levels."""
        literal = self.dialect.literal
        slopes = np.diff(ranks) / np.diff(knots)
        lines = [
            f"WHEN {x} < {literal(end)} "
            f"THEN {literal(slope)} * ({x} - {literal(start)}) + {literal(rank)}"
            for start, end, slope, rank in zip(knots, knots[1:], slopes, ranks, strict=False)
        ]
        whens = [f"WHEN {x} < {literal(knots[0])} THEN {literal(ranks[0])}"]
        for start in range(0, len(lines), _KNOTS_A_CASE):
            group = lines[start : start + _KNOTS_A_CASE]
            end = literal(knots[start + len(group)])
            whens.append(f"WHEN {x} < {end} THEN CASE {' '.join(group)} END")
        whens.append(f"WHEN {x} IS NOT NULL THEN CAST({literal(ranks[-1])} AS DOUBLE PRECISION)")
        return "CASE " + "\n      ".join(whens) + " END"

    def _scaled(self, x: str, scaling: Scaling) -> str:
        """The power of two goes into the constants, which changes no bit of the result."""
        if scaling.knots is not None and scaling.ranks is None:
            return x
        literal = self.dialect.literal
        if scaling.log:
            origin, width = map(literal, np.ldexp(scaling.log, -scaling.exponent))
            x = f"sign({x} - {origin}) * ln(1 + abs({x} - {origin}) / {width})"
        exponent = 0 if scaling.log else -scaling.exponent
        centre, spread = map(literal, np.ldexp([scaling.centre, scaling.spread], exponent))
        scaled = f"({x} - {centre}) / {spread}"
        if scaling.factor != 1:
            scaled += f" * {literal(scaling.factor)}"
        if self.encoding.form == MIXED:
            return scaled
        fill = 0 if self.encoding.form == PRESENCE else scaling.fill
        return f"coalesce({scaled}, {literal(fill)})"
