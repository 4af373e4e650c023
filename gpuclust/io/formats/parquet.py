"""Parquet files and folders: whole, or as ranges of rows that DuckDB reads in turn."""

import glob
import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pandas as pd

from gpuclust.data.wording import quoted
from gpuclust.io.atomic import scratch_folder
from gpuclust.io.cells.numbers import Notation
from gpuclust.io.cells.store import (
    CellStore,
    check_memory,
    check_width,
    clean,
    connect,
    plain_errors,
)
from gpuclust.io.cells.values import read_columns, typed_table
from gpuclust.io.source import FileTable, repeats_note, unique_names

_BLANK_KEYS = ("", "NULL", "__HIVE_DEFAULT_PARTITION__")
_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}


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
    """A table too large to read whole."""

    header: list[str]
    pieces: list[Piece]
    from_text: bool = False  # then the files hold the cells as written, and each row's line
    notes: list[str] = field(default_factory=list)
    decimal: str | None = None
    declared: Collection[int] = ()  # as in `FileTable`
    index_names: Collection[str] = ()
    # What some rows from all over the table have shown, so that the pieces agree on it.
    notation: Notation | None = None
    texts: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return sum(piece.size for piece in self.pieces)

    def read(self, piece: Piece, wanted: Collection[Any] | None = None) -> FileTable:
        """With all columns, or only the `wanted` ones."""
        names = unique_names(self.header)
        kept = [i for i, name in enumerate(names) if wanted is None or name in wanted]
        store = CellStore()
        with plain_errors(f"{piece.path} cannot be read"):
            store.keep(self._select(store.connection, piece, kept))
        return self._table(store, kept)

    def whole(self) -> FileTable:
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

    def assemble(self, extracts: Sequence[bytes]) -> FileTable:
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

    def _table(self, store: CellStore, kept: Sequence[int]) -> FileTable:
        (lines,) = store.fetch("SELECT line FROM cells")
        names = unique_names(self.header)
        unit = "line" if self.from_text else "row"
        table = FileTable(store, [self.header[c] for c in kept], lines, unit, self.from_text)
        table.positions = positions = {names[c]: i for i, c in enumerate(kept)}
        table.declared = [i for i, c in enumerate(kept) if c in self.declared]
        table.index_names = self.index_names
        table.notes = list(self.notes)
        others = {name: i for name, i in positions.items() if name not in self.texts}
        typed = read_columns(table, others, self.decimal, self.notation)
        columns = {n: typed[n] if n in typed else store.text(i) for n, i in positions.items()}
        table.values = pd.DataFrame(columns, copy=False)
        return table


def parse_parquet(data: bytes, decimal: str | None) -> FileTable:
    store = CellStore()
    with scratch_folder() as folder, plain_errors("the Parquet file is damaged"):
        (copy := folder / "rows.parquet").write_bytes(data)
        rows = read_parquet(store.connection, [copy])
        check_memory(len(rows), len(rows.columns), "Use --sample.")
        store.keep(rows.project(", ".join(f"#{i + 1} AS c{i}" for i in range(len(rows.columns)))))
        names = _column_names(store.connection, copy)
        index_names = _index_names(store.connection, copy)
    return replace(typed_table(store, names, decimal), index_names=index_names)


def open_parquet(path: Path, decimal: str | None) -> LargeTable:
    """A file, or the files in and below a folder in the order of their names."""
    path = path.resolve()
    connection = connect()
    files = _files_in(path) if path.is_dir() else [path]
    header: list[str] = []
    pieces = []
    offset = 0
    for file in files:
        with plain_errors(f"the Parquet file {file.name} is damaged"):
            own = _column_names(connection, file)
            n = len(read_parquet(connection, [file]))
            query = "SELECT coalesce(sum(num_values), 0) FROM parquet_metadata(?)"
            (values,) = connection.execute(query, [_literal(file)]).fetchone()
        keys = {name: k for name, k in _partition_keys(file.relative_to(path)) if name not in own}
        names = [*own, *keys]
        if names != (header := header or names):
            odd = sorted(set(names) ^ set(header))
            fault = f"in the column {quoted(odd[0])}" if odd else "in the order of their columns"
            raise ValueError(f"{file} and {files[0]} differ {fault}")
        width = max(len(header), values // max(n, 1))  # each number of a vector counts
        pieces += cut(Piece(file, 0, n, offset, tuple(keys.values())), width)
        offset += n
    if not pieces:
        raise ValueError("there are no rows")
    check_width(len(header))
    with plain_errors(f"the Parquet file {files[0].name} is damaged"):
        index_names = _index_names(connection, files[0])
    notes = repeats_note(header)
    return LargeTable(header, pieces, False, notes, decimal, range(len(own)), index_names)


def cut(whole: Piece, width: int) -> list[Piece]:
    step = max(1, _PIECE_CELLS // width)
    starts = range(0, whole.stop, step)
    return [whole._replace(start=start, stop=min(start + step, whole.stop)) for start in starts]


def read_parquet(connection: Any, paths: Sequence[Path], **options: Any) -> Any:
    return connection.read_parquet(list(map(_literal, paths)), hive_partitioning=False, **options)


def _column_names(connection: Any, path: Path) -> list[str]:
    """From the schema, since DuckDB renames the second of t and T."""
    query = "SELECT name, num_children FROM parquet_schema(?) OFFSET 1"
    names = []
    nested = 0
    for name, children in connection.execute(query, [_literal(path)]).fetchall():
        if not nested:
            names.append(clean(name))
        nested = max(nested - 1, 0) + (children or 0)
    return names


def _index_names(connection: Any, path: Path) -> list[str]:
    """The columns in which pandas has stored a frame's index. A mere range has none."""
    query = "SELECT value FROM parquet_kv_metadata(?) WHERE key = 'pandas'::BLOB"
    for (metadata,) in connection.execute(query, [_literal(path)]).fetchall():
        with suppress(ValueError, KeyError, TypeError):  # the rows do not depend on it
            levels = json.loads(metadata)["index_columns"]
            return [clean(level) for level in levels if isinstance(level, str)]
    return []


def _partition_keys(inside: Path) -> list[tuple[str, str | None]]:
    """Hive's. DuckDB would also take those of the folders above the table's own."""
    pairs = (part.split("=", 1) for part in inside.parent.parts if "=" in part[1:])
    return [(clean(unquote(n)), None if key in _BLANK_KEYS else unquote(key)) for n, key in pairs]


def _files_in(folder: Path) -> list[Path]:
    """part.2 comes before part.10."""
    if not (files := list(_walk(folder, [folder]))):
        raise ValueError("this folder holds no .parquet files")
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda run: run[0].zfill(20), str(path)))


def _walk(folder: Path, roots: list[Path]) -> Iterator[Path]:
    """A link to a folder is followed unless it overlaps one of the `roots` that are being read."""
    for path in sorted(folder.iterdir()):
        for pattern, kind in _LOGS.items():
            if path.match(pattern):
                raise ValueError(
                    f"this is {kind} table, whose files also hold deleted and outdated rows; "
                    "export its current rows to Parquet or CSV"
                )
        if path.name.startswith((".", "_")):  # the writer's own notes
            continue
        if path.is_symlink() and (target := path.resolve()).is_dir():
            if any(target.is_relative_to(root) or root.is_relative_to(target) for root in roots):
                continue
            roots.append(target)
        if path.is_dir():
            yield from _walk(path, roots)
        elif path.suffix == ".parquet":
            yield path


def _literal(path: Path) -> str:
    """DuckDB would take a relative path for a URL if it could, and expand wildcards in any."""
    return glob.escape(str(path.absolute()))
