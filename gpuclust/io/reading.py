"""From a path to a table."""

import gzip
import io
import os
import re
import sys
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from gpuclust.data.arguments import as_count
from gpuclust.io.formats.arff import parse_arff
from gpuclust.io.formats.delimited import parse_delimited, text_lines
from gpuclust.io.formats.json_lines import parse_json_lines
from gpuclust.io.formats.npy import parse_npy
from gpuclust.io.formats.parquet import open_parquet, parse_parquet
from gpuclust.io.formats.statistical import parse_statistical, statistical_format
from gpuclust.io.source import FileTable, Hints
from gpuclust.ops.host import free_host_memory

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_OTHER_SUFFIXES = (".npz", ".zip", ".bz2", ".xz", ".feather", ".pkl")
_OTHER_STARTS = {
    (b"SQLite format 3\0",): "SQLite",
    (b"ARROW1\0",): "Arrow",
    (b"\x89HDF",): "HDF5",
    (b"RDX2\n", b"RDX3\n", b"X\n\0\0\0"): "R data",
}
_ARFF_START = re.compile(r"(?:\s|%.*)*+@relation\b", re.IGNORECASE)
_JSON_LINES_START = re.compile(r'\s*+\{\s*+"[^"\n]*+"\s*+:.*\}\s*?\n\s*+(?P<more>\{)?')
_ARFF_COMMENT_LINES = 2000
MEMORY_A_BYTE = 6


def read_table(
    path: str | os.PathLike[str],
    *,
    encoding: str = "utf-8",
    sheet: str | None = None,
    header: int | None = None,
    decimal: str | None = None,
    skip_lines: Iterable[int] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, JSON Lines, SPSS, Stata, SAS, ARFF or NumPy file.

    It may be gzipped. SPSS, Stata and SAS files need the ``stats`` extra. Messages name the
    options as the command line spells them, such as ``--skip-line``.

    Parameters
    ----------
    path : str or path-like
        A local file, a folder of Parquet files, or ``"-"`` for standard input. URLs and wildcards
        have no special meaning.
    encoding : str
        Of a text file, such as ``"cp1252"`` or ``"utf-16"``.
    sheet : str, optional
        The name of a workbook's sheet; by default the one with the most values.
    header : int, optional
        The line, or row of the sheet, that holds the columns' names, counted from 1; 0 if there
        is none. By default it is looked for.
    decimal : {".", ","}, optional
        The decimal mark, which settles what ``1,234`` is where the file does not.
    skip_lines : iterable of int
        Lines, or rows of the sheet, to leave out, counted from 1.

    Returns
    -------
    pandas.DataFrame
        The file's rows, in order. Among numbers, ``NA``, ``?`` and an empty cell are NaN. Text
        such as ``NA``, ``None`` and ``01234`` is kept. Nominal ARFF attributes and columns with
        value labels are categorical. A column of vectors holds NumPy arrays.

    Raises
    ------
    ValueError
        If the file is malformed. The message names the line.
    OSError
        If the file cannot be opened.
    MemoryError
        If the file is too large for the free memory.

    Warns
    -----
    UserWarning
        If a title is skipped, the header is missing, the last row looks like totals, a name is
        repeated, or a nearly numeric column stays text.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from gpuclust import read_table
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "shops.csv")
    ...     _ = path.write_text("postcode;sales\\n01234;44992,81\\n80331;NA\\n")
    ...     read_table(path)
      postcode     sales
    0    01234  44992.81
    1    80331       NaN
    """
    table = load_table(Path(path), encoding, as_hints(sheet, header, decimal, skip_lines))
    for name, doubt in table.doubts.items():
        warnings.warn(f"column {name!r} is kept as text: {doubt}", stacklevel=2)
    return table.values


def load_table(path: Path, encoding: str = "utf-8", hints: Hints | None = None) -> FileTable:
    """As `read_table`, but with the cells' text and lines. The doubts are left to the caller."""
    hints = hints or Hints()
    with errors_of(path):
        if (suffix := suffix_of(path)) in _OTHER_SUFFIXES:
            raise ValueError(f"{suffix} files cannot be read; save the table as CSV")
        if str(path) == "-":
            table = _parse(_read_all(sys.stdin.buffer), path, encoding, hints)
        elif path.expanduser().is_dir():
            table = open_parquet(path.expanduser(), without_layout(hints).decimal).whole()
        else:
            with path.expanduser().open("rb") as file:
                table = _parse(_read_all(file), path, encoding, hints)
    for note in table.notes:
        warnings.warn(note, stacklevel=3)
    return table


def as_hints(sheet: Any, header: Any, decimal: Any, skip_lines: Iterable[int]) -> Hints:
    if not (sheet is None or isinstance(sheet, str)):
        raise ValueError(f"--sheet must be the name of a sheet, not {sheet!r}")
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal must be a point or a comma, not {decimal!r}")
    header = header if header in (None, 0) else as_count(header, "--header, unless 0,")
    return Hints(sheet, header, decimal, frozenset(as_count(n, "--skip-line") for n in skip_lines))


@contextmanager
def errors_of(path: Path) -> Iterator[None]:
    """Name the file in what goes wrong while it is read."""
    name = "standard input" if str(path) == "-" else path
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{name}: the gzip file is damaged ({error})") from None
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _read_all(file: Any) -> bytes:
    """The bytes, unpacked, unless reading them as a table would exhaust the memory."""
    limit = int(free_host_memory() // MEMORY_A_BYTE)
    if len(data := file.read(limit + 1)) > limit:
        raise MemoryError(
            f"the file holds over {limit / 1e6:,.0f} MB, and reading it takes about "
            f"{MEMORY_A_BYTE} times that, which is more memory than is free"
        )
    if isinstance(file, gzip.GzipFile) or not data.startswith(b"\x1f\x8b"):
        return data
    return _read_all(gzip.GzipFile(fileobj=io.BytesIO(data)))


def _parse(data: bytes, path: Path, encoding: str, hints: Hints) -> FileTable:
    """The content tells the format, since standard input has no name and exports misname."""
    suffix = suffix_of(path)
    if not data:
        raise ValueError("the file is empty")
    for starts, program in _OTHER_STARTS.items():
        if data.startswith(starts):
            raise ValueError(f"{program} files cannot be read; save the table as CSV")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from gpuclust.io.formats.excel import parse_workbook

        return parse_workbook(data, hints)
    if hints.sheet is not None or (suffix in _WORKBOOKS and suffix != ".xls"):
        raise ValueError("this is not a workbook" + ", so drop --sheet" * (hints.sheet is not None))
    if suffix == ".parquet" or data[:4] == data[-4:] == b"PAR1":
        return parse_parquet(data, without_layout(hints).decimal)
    if suffix == ".npy" or data.startswith(b"\x93NUMPY"):
        return parse_npy(data, without_layout(hints).decimal)
    if kind := statistical_format(data, suffix):
        return parse_statistical(data, kind, path, encoding, without_layout(hints).decimal)
    lines = text_lines(io.BufferedReader(io.BytesIO(data)), encoding, hints)
    head = list(islice(lines, _ARFF_COMMENT_LINES))
    start = "".join(head)
    if suffix == ".arff" or _ARFF_START.match(start):
        return parse_arff([*head, *lines], without_layout(hints).decimal)
    objects = _JSON_LINES_START.match(start)
    if suffix == ".json" and not (objects and objects["more"]):
        raise ValueError(".json files cannot be read; save the table as CSV or as JSON Lines")
    if objects or suffix in (".jsonl", ".ndjson"):
        if hints.header is not None:
            raise ValueError("JSON Lines have no header, so drop --header")
        return parse_json_lines(chain(head, lines), hints.decimal)
    return parse_delimited(chain(head, lines), hints)


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def without_layout(hints: Hints) -> Hints:
    if hints.header is not None or hints.skip_lines:
        raise ValueError("--header and --skip-line are for CSV files and workbooks")
    return hints
