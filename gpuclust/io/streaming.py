"""A large table on its workers: some of its rows, its pieces, and its output."""

import gzip
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from gpuclust.io.atomic import replacing, scratch_folder
from gpuclust.io.cells.store import MEMORY_A_CELL, plain_errors
from gpuclust.io.formats.delimited import DelimitedReader, text_lines
from gpuclust.io.formats.headers import note_totals
from gpuclust.io.formats.parquet import LargeTable, Piece, cut, open_parquet
from gpuclust.io.reading import MEMORY_A_BYTE, errors_of, suffix_of, without_layout
from gpuclust.io.source import FileTable, Hints
from gpuclust.io.workers import Workers, open_workers
from gpuclust.io.writing import join_parts, write_rows
from gpuclust.ops.host import free_host_memory
from gpuclust.rows.contract import Blocks

_LARGE_CELLS = 40_000_000
_LARGE_BYTES = 400_000_000
_GZIP_RATIO = 5
_COPY_BYTES = 1 << 25
_PREVIEW_ROWS = 100_000
_PREVIEW_CELLS = 5_000_000
_LEADING_ROWS = 32  # enough in a row to tell serial numbers from measurements
_TEXT = (".csv", ".tsv", ".txt")

# From a piece's table, and whatever else was kept for the piece, to new columns and a report.
Adder = Callable[..., tuple[dict[str, np.ndarray], Any]]


class Stream:
    """A large file, and the workers that read it piece by piece."""

    def __init__(self, file: LargeTable, workers: Workers) -> None:
        self.file = file
        self.workers = workers
        self.sizes = [piece.size for piece in file.pieces]

    def __len__(self) -> int:
        return sum(self.sizes)

    @cached_property
    def preview(self) -> FileTable:
        """Random rows, the first few and the last, from which the columns are learnt."""
        n = len(self)
        count = min(n, _PREVIEW_ROWS, max(1000, _PREVIEW_CELLS // len(self.file.header)))
        ends = np.append(np.arange(min(n, _LEADING_ROWS)), n - 1)
        drawn = np.random.default_rng(0).choice(n, count, replace=False)
        preview = self.excerpt(np.sort(pd.unique(np.append(ends, drawn))[:count]))
        texts = [name for name, cells in preview.values.items() if infer_dtype(cells) == "string"]
        self.file = replace(self.file, notation=preview.notation, texts=frozenset(texts))
        if self.file.from_text:
            note_totals(preview)
        for note in preview.notes:
            warnings.warn(note, stacklevel=2)
        return preview

    def excerpt(self, rows: np.ndarray) -> FileTable:
        """Some ascending rows."""
        parts = np.split(rows, np.searchsorted(rows, np.cumsum(self.sizes)[:-1]))
        needed = [pair for pair in zip(self.file.pieces, parts, strict=True) if len(pair[1])]
        extract = replace(self.file, pieces=[]).extract
        return self.file.assemble(self.workers.map("Reading", extract, *zip(*needed, strict=True)))

    def blocks(
        self, kept: list[Any], device: str = "cpu", weights: np.ndarray | None = None
    ) -> Blocks:
        return self.workers.blocks(kept, self.sizes, device, weights)

    def check_output(self, path: Path) -> None:
        """Refuse, before the work, a folder to which the workers cannot write."""
        with scratch_folder(path.resolve().parent) as folder:
            self.workers.share(folder)

    def write(self, path: Path, add: Adder, *kept: Sequence[Any]) -> list[Any]:
        """Every row with the columns that `add` gives. Returns its reports."""
        _ = self.preview  # which settles the notation
        with replacing(path) as scratch:
            self.workers.share(scratch.parent)
            parts = [scratch.with_stem(f"{scratch.stem}-{i}") for i in range(len(self.sizes))]
            write = partial(_write_part, replace(self.file, pieces=[]), add)
            reports = self.workers.map("Writing", write, self.file.pieces, parts, *kept)
            join_parts(parts, scratch)
        return reports


def is_large(path: Path) -> bool:
    """Whether a file, or a folder of Parquet files, had better be streamed."""
    free = free_host_memory()
    if path.is_dir() or (path.is_file() and path.suffix.lower() == ".parquet"):
        with errors_of(path):
            file = open_parquet(path, None)
        return len(file) * len(file.header) > min(_LARGE_CELLS, free / MEMORY_A_CELL)
    if suffix_of(path) not in _TEXT or not path.is_file():
        return False
    size = path.stat().st_size * (_GZIP_RATIO if path.suffix.lower() == ".gz" else 1)
    return size > min(_LARGE_BYTES, free / MEMORY_A_BYTE)


@contextmanager
def open_stream(path: Path, encoding: str, hints: Hints, scheduler: str | None) -> Iterator[Stream]:
    is_parquet = path.is_dir() or path.suffix.lower() == ".parquet"
    if scheduler is not None and not is_parquet:
        raise ValueError("--scheduler takes a Parquet file or folder that the workers can read")
    if hints.sheet is not None:
        raise ValueError(f"{path} is not a workbook, so drop --sheet")
    path.stat()
    with scratch_folder() as folder:
        with errors_of(path):
            if is_parquet:
                file = open_parquet(path, without_layout(hints).decimal)
            else:
                file = _copy_text(path, encoding, hints, folder)
        with open_workers(scheduler, folder) as workers:
            workers.check_input(sorted({piece.path for piece in file.pieces}))
            yield Stream(file, workers)


def _copy_text(path: Path, encoding: str, hints: Hints, folder: Path) -> LargeTable:
    """A large file as Parquet files in `folder`, with each cell's text and each row's line."""
    pieces: list[Piece] = []
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        reader = DelimitedReader(text_lines(file, encoding, hints), hints)
        while not reader.finished:
            store, starts = reader.load(_COPY_BYTES)
            rows = sum(piece.size for piece in pieces)
            copy = folder / f"text-{rows}.parquet"
            store.connection.register("lines", pd.DataFrame({"line": starts}))
            with plain_errors(f"no copy can be made in {folder}"):
                store.connection.sql("FROM cells POSITIONAL JOIN lines").write_parquet(str(copy))
            pieces += cut(Piece(copy, 0, store.n_rows, rows), reader.width)
    return LargeTable(reader.top.names, pieces, True, reader.notes(), hints.decimal)


def _write_part(file: LargeTable, add: Adder, piece: Piece, path: Path, *kept: Any) -> Any:
    table = file.read(piece)
    columns, report = add(table, *kept)
    write_rows(path, table, columns, header=piece.offset + piece.start == 0)
    return report
