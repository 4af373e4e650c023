"""A table too large to read whole, as ranges of rows of Parquet files that DuckDB reads in turn."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpuclust.io.atomic import scratch_folder
from gpuclust.io.cell_store import CellStore, check_memory, check_width, connect, plain_errors
from gpuclust.io.cell_values import read_columns
from gpuclust.io.notation import Notation
from gpuclust.io.parquet import column_names, files_in, partition_keys, read_parquet
from gpuclust.io.source import Table, quote, repeats_note, unique_names

_PIECE_CELLS = 4_000_000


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
    declared: Collection[int] = ()  # as in `Table`
    # What some rows from all over the table have shown, so that the pieces agree on it.
    notation: Notation | None = None
    texts: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return sum(piece.size for piece in self.pieces)

    def read(self, piece: Piece, wanted: Collection[Any] | None = None) -> Table:
        """With all columns, or only the `wanted` ones."""
        names = unique_names(self.header)
        kept = [i for i, name in enumerate(names) if wanted is None or name in wanted]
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
        connection = connect()
        connection.register("chosen", pd.DataFrame({"position": rows - piece.offset}))
        condition = "file_row_number IN (SELECT position FROM chosen)"
        with scratch_folder() as folder, plain_errors(f"{piece.path} cannot be read"):
            path = folder / "rows.parquet"
            selected = self._select(connection, piece, range(len(self.header)), condition)
            selected.order("line").write_parquet(str(path))
            return path.read_bytes()

    def assemble(self, extracts: Sequence[bytes]) -> Table:
        store = CellStore()
        with scratch_folder() as folder, plain_errors("the files do not go together"):
            paths = [folder / f"{i}.parquet" for i in range(len(extracts))]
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
        (lines,) = store.fetch("SELECT line FROM cells")
        names = unique_names(self.header)
        unit = "line" if self.from_text else "row"
        table = Table(store, [self.header[c] for c in kept], lines, unit, self.from_text)
        table.positions = positions = {names[c]: i for i, c in enumerate(kept)}
        table.declared = [i for i, c in enumerate(kept) if c in self.declared]
        table.notes = list(self.notes)
        others = {name: i for name, i in positions.items() if name not in self.texts}
        typed = read_columns(table, others, self.decimal, self.notation)
        columns = {n: typed[n] if n in typed else store.text(i) for n, i in positions.items()}
        table.values = pd.DataFrame(columns, copy=False)
        return table


def open_parquet(path: Path, decimal: str | None) -> LargeTable:
    """A file, or the files in and below a folder in the order of their names."""
    path = path.resolve()
    connection = connect()
    files = files_in(path) if path.is_dir() else [path]
    header: list[str] = []
    pieces = []
    offset = 0
    for file in files:
        with plain_errors(f"the Parquet file {file.name} is damaged"):
            own = column_names(connection, file)
            n = len(read_parquet(connection, [file]))
        keys = {name: k for name, k in partition_keys(file.relative_to(path)) if name not in own}
        names = [*own, *keys]
        if names != (header := header or names):
            odd = sorted(set(names) ^ set(header))
            fault = f"in the column {quote(odd[0])}" if odd else "in the order of their columns"
            raise ValueError(f"{file} and {files[0]} differ {fault}")
        pieces += cut(Piece(file, 0, n, offset, tuple(keys.values())), len(header))
        offset += n
    if not pieces:
        raise ValueError("there are no rows")
    check_width(len(header))
    return LargeTable(header, pieces, False, repeats_note(header), decimal, range(len(own)))


def cut(whole: Piece, width: int) -> list[Piece]:
    step = max(1, _PIECE_CELLS // width)
    starts = range(0, whole.stop, step)
    return [whole._replace(start=start, stop=min(start + step, whole.stop)) for start in starts]
