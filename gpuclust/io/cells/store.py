"""A file's cells, held by DuckDB: as Python strings they would take four times the memory.

The table is `cells` and its columns are c0, c1, ..., so no query holds a user's name or cell.
DuckDB sees only paths of our own making, since it would expand a user's as a glob or a URL.
"""

import errno
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.data.memory import require_memory
from gpuclust.ops.host import free_host_memory, thread_count

MOST_COLUMNS = 16_384
MEMORY_A_CELL = 48  # bytes, to read and to cluster a table whole
_NUMBERS_A_QUERY = 1 << 22
_MISSING_TEXT = ("", "?")
_SETTINGS: Any = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
}


class CellStore:
    """Columns of text as it was written, or of the types that the format gave them."""

    def __init__(self) -> None:
        self.n_rows = 0
        self._arrays = pd.DataFrame()

    @cached_property
    def connection(self) -> Any:
        """Opened on first use, which the values of an ARFF file do not need."""
        connection = connect()
        if not (frame := self._arrays).empty:
            casts = (f"{c}::VARCHAR AS {c}" if frame[c].dtype == object else c for c in frame)
            with plain_errors("the columns cannot be read"):
                connection.from_df(frame).project(", ".join(casts)).create("cells")
        del self._arrays
        return connection

    def load_csv(self, path: Path, width: int, separator: str, longest_line: int) -> None:
        """Rows of equal width, in UTF-8, with line feeds and no header."""
        with plain_errors("the rows cannot be split"):
            rows = self.connection.read_csv(
                str(path),
                auto_detect=False,
                header=False,
                columns={f"c{i}": "VARCHAR" for i in range(width)},
                delimiter=separator,
                quotechar='"',
                escapechar='"',
                hive_partitioning=False,
                max_line_size=max(longest_line + 2, 2_000_000),
            )
            self.keep(rows)

    def load_arrays(self, columns: Sequence[Any]) -> None:
        """NumPy or masked pandas arrays. Those of objects hold text, and None for a blank."""
        check_width(len(columns))
        frame = {f"c{i}": pd.Series(c, dtype=c.dtype) for i, c in enumerate(columns)}
        self._arrays = pd.DataFrame(frame, copy=False)
        self.n_rows = len(self._arrays)

    @cached_property
    def types(self) -> list[str]:
        return [str(kind) for kind in self.connection.table("cells").types]

    def keep(self, rows: Any) -> None:
        rows.create("cells")
        self.n_rows = int(self.fetch("SELECT count(*) FROM cells")[0][0])

    def fetch(self, query: str) -> list[np.ndarray]:
        """The result's columns, masked where they have blanks."""
        with plain_errors("the cells cannot be read"):
            return list(map(np.asanyarray, self.connection.execute(query).fetchnumpy().values()))

    def text(self, column: int) -> pd.Series:
        """A column's cleaned text, with one string for all equal cells."""
        cells = f"(SELECT coalesce(c{column}::VARCHAR, '') AS c FROM cells)"
        count = f"SELECT approx_count_distinct(c) FROM {cells}"
        few_levels = self.n_rows > 10_000 and 50 * int(self.fetch(count)[0][0]) < self.n_rows
        if few_levels:  # then no string is made for each row
            with plain_errors("the cells cannot be read"):
                levels = f"ENUM (SELECT DISTINCT c FROM {cells})"
                self.connection.execute(f"DROP TYPE IF EXISTS level; CREATE TYPE level AS {levels}")
            (codes,) = self.fetch(f"SELECT enum_code(c::level) FROM {cells}")
            (distinct,) = self.fetch("SELECT unnest(enum_range(NULL::level))")
        else:
            codes, distinct = pd.factorize(self.fetch(f"SELECT c FROM {cells}")[0])
        words = [None if word in _MISSING_TEXT else word for word in map(clean, distinct)]
        return pd.Series(pd.Series(words).array.take(codes), copy=False)

    def vectors(self, column: int) -> np.ndarray | None:
        """Equally long lists of floats or bytes, as (n, d) floats, NaN for blanks. Else None."""
        if not (kind := re.fullmatch(r"(FLOAT|DOUBLE|U?TINYINT)\[\d*\]", self.types[column])):
            return None
        cell = f"c{column}"
        (lengths,) = self.fetch(f"SELECT DISTINCT len({cell}) FROM cells WHERE len({cell}) > 0")
        if len(lengths) != 1 or (d := int(lengths[0])) < 2:
            return None
        dtype = np.dtype(np.float64 if kind[1] == "DOUBLE" else np.float32)
        what = f"A column of {self.n_rows:,} vectors of {d:,} numbers"
        size = self.n_rows * d * dtype.itemsize
        require_memory(size, free_host_memory(), what, "Keep fewer rows.")
        block = np.full((self.n_rows, d), np.nan, dtype)
        step = max(1, _NUMBERS_A_QUERY // d)
        for start in range(0, self.n_rows, step):
            filled = f"cells WHERE rowid >= {start} AND rowid < {start + step} AND len({cell}) > 0"
            (rows,) = self.fetch(f"SELECT rowid FROM {filled}")
            (numbers,) = self.fetch(f"SELECT unnest({cell}) FROM {filled}")
            block[rows] = np.ma.filled(numbers.astype(dtype, copy=False), np.nan).reshape(-1, d)
        return block


def connect() -> Any:
    """A database in memory, within the threads and the memory that this process may use."""
    import duckdb

    limits = {"threads": thread_count(), "memory_limit": f"{0.8 * free_host_memory():.0f}B"}
    connection = duckdb.connect(config=_SETTINGS | limits)
    connection.execute("SET TimeZone = 'UTC'")
    with suppress(duckdb.InvalidInputException):  # in Jupyter without ipywidgets, where it is off
        connection.execute("SET enable_progress_bar = false")
    return connection


def clean(cell: str) -> str:
    """Without padding, and with accents composed, so that cells that look equal are."""
    return unicodedata.normalize("NFC", cell.strip())


def whole_if_possible(numbers: np.ndarray) -> Any:
    """For the formats that hold every number as a float: 3 is then not written back as 3.0."""
    known = numbers[~np.isnan(numbers)]
    whole = (np.abs(known) < 2**53).all() and (known % 1 == 0).all()
    return pd.array(numbers, dtype="Int64") if whole else numbers


def check_width(width: int) -> None:
    if width > MOST_COLUMNS:
        raise ValueError(f"there are {width:,} columns, and the limit is {MOST_COLUMNS:,}")


def check_memory(n_rows: int, width: int, way_out: str) -> None:
    """For the formats in which a small file can hold a large table."""
    check_width(width)
    what = f"A table of {n_rows:,} rows and {width:,} columns"
    require_memory(n_rows * width * MEMORY_A_CELL, free_host_memory(), what, way_out)


@contextmanager
def plain_errors(what: str) -> Iterator[None]:
    """Turn DuckDB's exceptions into the ones that callers expect."""
    import duckdb

    try:
        yield
    except duckdb.OutOfMemoryException:
        raise MemoryError("the table does not fit in memory") from None
    except (duckdb.Error, RuntimeError) as error:
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        if failed := re.search(r'Could not (?:write|fsync).*": ([^"]+)', str(error)):
            raise OSError(errno.EIO, failed[1]) from None
        raise ValueError(f"{what} ({str(error).splitlines()[0]})") from None
