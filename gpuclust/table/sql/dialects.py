"""What the engines spell differently, and how users' text is quoted. Light enough for --help."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gpuclust.data.wording import quoted

_PADDING = (32, 9, 10, 13, 160)  # that is trimmed from a level: spaces, tabs and line ends
# SQLite's functions take 127 arguments, and it and DuckDB refuse expressions 1,000 deep.
_GROUP = 100


@dataclass(frozen=True)
class Dialect:
    """In each template, {0} is a cell."""

    name: str
    most_columns: int  # of a table, beside `cluster`
    is_text: str
    padding: str
    cleaned: str  # a cell that should be a number; {1} is its text without units and marks
    number: str  # of what `cleaned` gave: a finite double, or else NULL
    days: str  # since 1970
    square: str = "({0}) * ({0})"
    least: str = "least"
    greatest: str = "greatest"
    fence: str = ""  # ends a step, so that its expressions are not copied into each of their uses

    def trimmed(self, cell: str) -> str:
        function = "btrim" if self.name == "postgresql" else "trim"
        return f"{function}(CAST({cell} AS TEXT), {self.padding})"

    def literal(self, number: float) -> str:
        """It reads back as the same double."""
        if self.name == "sqlite":  # whose parser may miss the last bit of the shortest spelling
            text = f"{number:.17g}"
            return text if "." in text or "e" in text else f"{text}.0"
        text = repr(float(number))
        return f"{text}e0" if self.name == "duckdb" and "e" not in text else text  # or a decimal

    def string(self, text: str) -> str:
        text = text.replace("'", "''")
        if self.name == "postgresql":  # E'' means the same whatever standard_conforming_strings is
            return "E'" + text.replace("\\", "\\\\") + "'" if "\\" in text else f"'{text}'"
        nul = "char(0)" if self.name == "sqlite" else "chr(0)"
        return "'" + text.replace("\0", f"' || {nul} || '") + "'"

    def holds(self, text: str) -> bool:
        return self.name != "postgresql" or "\0" not in text

    def smallest(self, terms: Sequence[str]) -> str:
        return _grouped(terms, lambda group: f"{self.least}({', '.join(group)})")

    def largest(self, terms: Sequence[str]) -> str:
        return _grouped(terms, lambda group: f"{self.greatest}({', '.join(group)})")


def total(terms: Sequence[str]) -> str:
    return _grouped(terms, lambda group: "(" + "\n      + ".join(group) + ")")


def _grouped(terms: Sequence[str], join: Callable[[Sequence[str]], str]) -> str:
    while len(terms) > 1:
        groups = (terms[start : start + _GROUP] for start in range(0, len(terms), _GROUP))
        terms = [join(group) if len(group) > 1 else group[0] for group in groups]
    return terms[0]


def identifier(name: str) -> str:
    if not name or "\0" in name:
        raise ValueError(f"SQL has no way to write the name {quoted(name)}")
    return '"' + name.replace('"', '""') + '"'


_DECIMAL = "^[-+]?(?:[0-9]+[.]?[0-9]*|[.][0-9]+)(?:[eE][-+]?[0-9]+)?$"

DIALECTS = {
    "duckdb": Dialect(
        "duckdb",
        most_columns=16_384,
        is_text="regexp_matches(typeof({0}), '^(VARCHAR|ENUM)')",
        padding=" || ".join(f"chr({code})" for code in _PADDING),
        cleaned="CASE WHEN {is_text} THEN TRY_CAST({1} AS DOUBLE) ELSE CAST({0} AS DOUBLE) END",
        number="CASE WHEN isfinite({0}) THEN {0} END",
        days="CAST(TRY_CAST({0} AS DATE) - DATE '1970-01-01' AS DOUBLE)",
        square="power({0}, 2)",  # its planner takes quadratic time over many products x * x
    ),
    "postgresql": Dialect(
        "postgresql",
        most_columns=1600,
        is_text="pg_typeof({0}) IN ('text', 'varchar', 'bpchar')",
        padding="E' \\t\\n\\r' || chr(160)",
        cleaned="CASE WHEN {is_text} THEN {1} ELSE CAST({0} AS TEXT) END",
        number=f"CASE WHEN {{0}} ~ '{_DECIMAL}' THEN CAST({{0}} AS DOUBLE PRECISION) "
        "WHEN {0} = 'true' THEN 1 WHEN {0} = 'false' THEN 0 END",
        days="CASE WHEN CAST({0} AS TEXT) ~ '[0-9]' "
        "THEN CAST(CAST(CAST({0} AS TEXT) AS DATE) - DATE '1970-01-01' AS DOUBLE PRECISION) END",
        fence=" OFFSET 0",
    ),
    "sqlite": Dialect(
        "sqlite",
        most_columns=1999,
        is_text="typeof({0}) = 'text'",
        padding=f"char({', '.join(map(str, _PADDING))})",
        cleaned="CASE WHEN {is_text} THEN {1} ELSE CAST({0} AS REAL) END",
        # Only text that is wholly a number equals its cast.
        number="CASE WHEN CAST({0} AS REAL) = {0} AND abs({0}) < 9e999 THEN CAST({0} AS REAL) END",
        days="julianday(replace(substr(trim({0}), 1, 10), '/', '-')) - 2440587.5",
        least="min",
        greatest="max",
        fence=" LIMIT -1 OFFSET 0",
    ),
}


def dialect_of(name: str, option: str) -> Dialect:
    key = "postgresql" if name == "postgres" else name
    if not isinstance(key, str) or key not in DIALECTS:
        raise ValueError(f"{option} must be one of {', '.join(DIALECTS)}, not {name!r:.60}")
    return DIALECTS[key]
