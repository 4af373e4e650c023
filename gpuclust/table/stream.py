"""A large table on its workers: some of its rows, its columns as blocks, and its output."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from gpuclust.io.amounts import Spelling
from gpuclust.io.atomic import replacing, scratch_folder
from gpuclust.io.cell_store import MEMORY_A_CELL
from gpuclust.io.delimited import copy_text
from gpuclust.io.headers import note_totals
from gpuclust.io.pieces import LargeTable, Piece, open_parquet
from gpuclust.io.reading import MEMORY_A_BYTE, errors_of, without_layout
from gpuclust.io.source import Hints, Table
from gpuclust.io.workers import Workers, open_workers
from gpuclust.io.writing import join_parts, write_rows
from gpuclust.ops.host import free_host_memory
from gpuclust.rows.contract import Blocks
from gpuclust.table.columns import Columns, first_notes
from gpuclust.table.roles import Column

_LARGE_CELLS = 40_000_000
_LARGE_BYTES = 400_000_000
_GZIP_RATIO = 5
_PILOT_ROWS = 100_000
_PILOT_CELLS = 5_000_000
_LEADING_ROWS = 32  # enough in a row to tell serial numbers from measurements
_TEXT = (".csv", ".tsv", ".txt")

# From a piece's table, and whatever else was kept for the piece, to new columns and a report.
Adder = Callable[..., tuple[dict[str, np.ndarray], Any]]


class Stream:
    def __init__(self, file: LargeTable, workers: Workers) -> None:
        self.file = file
        self.workers = workers
        self.sizes = [piece.size for piece in file.pieces]
        self.memberships: list[Any] = []  # kept for each piece, after a fit

    def __len__(self) -> int:
        return sum(self.sizes)

    @cached_property
    def pilot(self) -> Table:
        """Random rows, the first few and the last, from which the columns are learnt."""
        n = len(self)
        count = min(n, _PILOT_ROWS, max(1000, _PILOT_CELLS // len(self.file.header)))
        ends = np.append(np.arange(min(n, _LEADING_ROWS)), n - 1)
        drawn = np.random.default_rng(0).choice(n, count, replace=False)
        pilot = self.excerpt(np.sort(pd.unique(np.append(ends, drawn))[:count]))
        texts = [name for name, cells in pilot.values.items() if infer_dtype(cells) == "string"]
        self.file = replace(self.file, notation=pilot.notation, texts=frozenset(texts))
        if self.file.from_text:
            note_totals(pilot)
        for note in pilot.notes:
            warnings.warn(note, stacklevel=2)
        return pilot

    def excerpt(self, rows: np.ndarray) -> Table:
        """Some ascending rows."""
        parts = np.split(rows, np.searchsorted(rows, np.cumsum(self.sizes)[:-1]))
        needed = [pair for pair in zip(self.file.pieces, parts, strict=True) if len(pair[1])]
        extract = replace(self.file, pieces=[]).extract
        return self.file.assemble(self.workers.map("Reading", extract, *zip(*needed, strict=True)))

    def frames(self, columns: dict[Hashable, Column], pilot: Columns) -> list[Any]:
        """Kept for each piece: these columns, read as in the pilot, whose notes are added to."""
        readings = {
            name: c.spelling if isinstance(c.values, np.ndarray) else c.values.categories.tolist()
            for name, c in columns.items()
            if c.values is not None
        }
        read = partial(_frame, replace(self.file, pieces=[]), readings)
        frames = self.workers.keep("Reading", read, self.file.pieces)
        pilot.notes = first_notes([pilot.notes, *self.workers.map("Checking", _notes, frames)])
        return frames

    def blocks(self, kept: list[Any], device: str = "cpu") -> Blocks:
        return self.workers.blocks(kept, self.sizes, device)

    def check_output(self, path: Path) -> None:
        """Refuse, before the work, a folder to which the workers cannot write."""
        with scratch_folder(path.resolve().parent) as folder:
            self.workers.share(folder)

    def write(self, path: Path, add: Adder, *kept: Sequence[Any]) -> list[Any]:
        """Every row with the columns that `add` gives. Returns its reports."""
        _ = self.pilot  # which settles the notation
        with replacing(path) as scratch:
            self.workers.share(scratch.parent)
            parts = [scratch.with_stem(f"{scratch.stem}-{i}") for i in range(len(self.sizes))]
            write = partial(_write_part, replace(self.file, pieces=[]), add)
            reports = self.workers.map("Writing", write, self.file.pieces, parts, *kept)
            join_parts(parts, scratch)
        return reports


def is_large(path: Path) -> bool:
    """Whether a file, or a folder of Parquet files, had better be streamed."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    free = free_host_memory()
    if path.is_dir() or (path.is_file() and path.suffix.lower() == ".parquet"):
        with errors_of(path):
            file = open_parquet(path, None)
        return len(file) * len(file.header) > min(_LARGE_CELLS, free / MEMORY_A_CELL)
    if suffix not in _TEXT or not path.is_file():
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
                file = copy_text(path, encoding, hints, folder)
        with open_workers(scheduler, folder) as workers:
            yield Stream(file, workers)


def _frame(
    file: LargeTable, readings: dict[Hashable, Spelling | list[str]], piece: Piece
) -> pd.DataFrame:
    """Numbers by their spelling, and categories by their known levels."""
    table = Columns(file.read(piece, readings))
    columns = dict[Hashable, Any]()
    for name, reading in readings.items():
        if isinstance(reading, Spelling):
            columns[name] = table.read_numbers(name, reading)
        else:
            columns[name] = table.levels_like(name, reading)
    frame = pd.DataFrame(columns, copy=False)
    frame.attrs["notes"] = table.notes
    return frame


def _notes(frame: pd.DataFrame) -> dict[Hashable, str]:
    return frame.attrs["notes"]


def _write_part(file: LargeTable, add: Adder, piece: Piece, path: Path, *kept: Any) -> Any:
    table = file.read(piece)
    columns, report = add(table, *kept)
    write_rows(path, table, columns, header=piece.offset + piece.start == 0)
    return report
