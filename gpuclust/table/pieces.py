"""A table too large to read whole, as ranges of rows of Parquet files that DuckDB reads in turn."""

import glob
import re
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pandas as pd

from gpuclust.table.cell_store import CellStore, check_memory, check_width, clean, plain_errors
from gpuclust.table.cell_values import read_columns
from gpuclust.table.notation import Notation
from gpuclust.table.source import Table, check_unique, quote

_PIECE_CELLS = 4_000_000
_BLANK_KEYS = ("", "NULL", "__HIVE_DEFAULT_PARTITION__")


class Piece(NamedTuple):
    path: Path
    start: int  # in its file
    stop: int
    offset: int  # the rows of the table before this file's
    keys: tuple[str | None, ...] = ()  # the values of the columns that year=2020/ and the like add

    @property
    def size(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True)
class LargeTable:
    header: list[str]
    pieces: list[Piece]
    from_text: bool = False  # then the files hold the cells as written, and each row's line
    notes: list[str] = field(default_factory=list)
    decimal: str | None = None
    # What some rows from all over the table have shown, so that the pieces agree on it.
    notation: Notation | None = None
    texts: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return sum(piece.size for piece in self.pieces)

    @property
    def cells(self) -> int:
        return len(self) * len(self.header)

    @property
    def names(self) -> list[str]:
        return [name or f"column{i + 1}" for i, name in enumerate(self.header)]

    def read(self, piece: Piece, wanted: Collection[Any] | None = None) -> Table:
        """With all columns, or only the `wanted` ones."""
        kept = [i for i, name in enumerate(self.names) if wanted is None or name in wanted]
        store = CellStore()
        with plain_errors(f"{piece.path} cannot be read"):
            store.keep(self._select(store.connection, piece, kept))
        return self._table(store, kept)

    def whole(self) -> Table:
        check_memory(len(self), len(self.header), "Use --sample.")
        spans = [piece.offset + np.arange(piece.start, piece.stop) for piece in self.pieces]
        return self.assemble(list(map(self.extract, self.pieces, spans)))

    def extract(self, piece: Piece, rows: np.ndarray) -> bytes:
        """Some rows of a piece, counted in the whole table, for `assemble`."""
        connection = CellStore().connection
        connection.register("chosen", pd.DataFrame({"position": rows - piece.offset}))
        condition = "file_row_number IN (SELECT position FROM chosen)"
        with tempfile.TemporaryDirectory() as folder, plain_errors(f"{piece.path} cannot be read"):
            path = Path(folder, "rows.parquet")
            selected = self._select(connection, piece, range(len(self.header)), condition)
            selected.order("line").write_parquet(str(path))
            return path.read_bytes()

    def assemble(self, extracts: Sequence[bytes]) -> Table:
        store = CellStore()
        with tempfile.TemporaryDirectory() as folder, plain_errors("the files do not go together"):
            paths = [Path(folder, f"{i}.parquet") for i in range(len(extracts))]
            for path, data in zip(paths, extracts, strict=True):
                path.write_bytes(data)
            store.keep(read_parquet(store.connection, paths, union_by_name=True))
        return self._table(store, range(len(self.header)))

    def _select(
        self, connection: Any, piece: Piece, kept: Sequence[int], also: str = "true"
    ) -> Any:
        from duckdb import ConstantExpression, SQLExpression

        rows = read_parquet(connection, [piece.path], file_row_number=True)
        own = [SQLExpression(f"#{i + 1}") for i in range(len(self.header) - len(piece.keys))]
        own += [ConstantExpression(key).cast(connection.type("VARCHAR")) for key in piece.keys]
        cells = [own[position].alias(f"c{i}") for i, position in enumerate(kept)]
        line = "line" if self.from_text else f"file_row_number + {piece.offset + 1:d}"
        span = f"file_row_number >= {piece.start:d} AND file_row_number < {piece.stop:d}"
        return rows.filter(f"{span} AND {also}").select(*cells, SQLExpression(line).alias("line"))

    def _table(self, store: CellStore, kept: Sequence[int]) -> Table:
        (lines,), names = store.fetch("SELECT line FROM cells"), self.names
        header, positions = (
            [self.header[i] for i in kept],
            {names[c]: i for i, c in enumerate(kept)},
        )
        unit = "line" if self.from_text else "row"
        table = Table(store, header, list(positions.values()), lines, unit, self.from_text)
        others = {name: i for name, i in positions.items() if name not in self.texts}
        typed = read_columns(table, others, self.decimal, self.notation)
        columns = {n: typed[n] if n in typed else store.text(i) for n, i in positions.items()}
        table.values = pd.DataFrame(columns, copy=False)
        return table


def open_parquet(path: Path, decimal: str | None) -> LargeTable:
    """A file, or the files in and below a folder in the order of their names."""
    path, connection = path.resolve(), CellStore().connection
    files = _files_in(path) if path.is_dir() else [path]
    header: list[str] = []
    pieces, offset = [], 0
    for file in files:
        with plain_errors(f"the Parquet file {file.name} is damaged"):
            rows = read_parquet(connection, [file])
            names = list(map(clean, rows.columns))
            ((n,),) = rows.aggregate("count(*)").fetchall()
        keys = {name: key for name, key in _keys(file.relative_to(path)) if name not in names}
        names += keys
        if names != (header := header or names):
            odd = sorted(set(names) ^ set(header))
            fault = f"in the column {quote(odd[0])}" if odd else "in the order of their columns"
            raise ValueError(f"{file} and {files[0]} differ {fault}")
        pieces += cut(Piece(file, 0, n, offset, tuple(keys.values())), len(header))
        offset += n
    if not pieces:
        raise ValueError("there are no rows")
    check_width(len(header))
    check_unique(header, "the header")
    return LargeTable(header, pieces, decimal=decimal)


def cut(whole: Piece, width: int) -> list[Piece]:
    step = max(1, _PIECE_CELLS // width)
    starts = range(0, whole.stop, step)
    return [whole._replace(start=start, stop=min(start + step, whole.stop)) for start in starts]


def read_parquet(connection: Any, paths: Sequence[Path], **options: Any) -> Any:
    """DuckDB would take a relative path for a URL if it could, and expand wildcards in any."""
    literal = [glob.escape(str(path.absolute())) for path in paths]
    return connection.read_parquet(literal, hive_partitioning=False, **options)


def _keys(inside: Path) -> list[tuple[str, str | None]]:
    """Hive's partitions. DuckDB would also take those of the folders above the table's own."""
    pairs = (part.split("=", 1) for part in inside.parent.parts if "=" in part[1:])
    return [(clean(unquote(n)), None if key in _BLANK_KEYS else unquote(key)) for n, key in pairs]


def _files_in(folder: Path) -> list[Path]:
    """part.2 comes before part.10. Names that start with . or _ are the writer's own notes."""
    files = [
        path
        for path in folder.rglob("*.parquet")
        if path.is_file()
        and not any(p.startswith((".", "_")) for p in path.relative_to(folder).parts)
    ]
    if not files:
        raise ValueError("this folder holds no .parquet files")
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda run: run[0].zfill(20), str(path)))
