"""From a path to a table."""

import codecs
import gzip
import io
import os
import re
import sys
import warnings
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from gpuclust.data.arguments import as_count
from gpuclust.ops.host import free_host_memory
from gpuclust.table.arff import parse_arff
from gpuclust.table.delimited import parse_delimited
from gpuclust.table.pieces import open_parquet
from gpuclust.table.source import Hints, Table
from gpuclust.table.typed_files import parse_npy, parse_parquet

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_OTHER_FORMATS = (".json", ".jsonl", ".npz", ".zip", ".bz2", ".xz", ".feather", ".pkl")
_ARFF_START = re.compile(rb"(?:\s|%.*)*+@relation\b", re.IGNORECASE)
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
    """Read a CSV, TSV, Excel, Parquet, ARFF or NumPy file, plain or gzipped.

    Messages name the options as the command line spells them, such as ``--skip-line``.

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
        such as ``NA``, ``None`` and ``01234`` is kept. Nominal ARFF attributes are categorical.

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
        If a title is skipped, the header is missing, the last row looks like totals, or a nearly
        numeric column stays text.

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
    table = _load(Path(path), encoding, as_hints(sheet, header, decimal, skip_lines))
    doubts = [f"column {name!r} is kept as text: {doubt}" for name, doubt in table.doubts.items()]
    for note in table.notes + doubts:
        warnings.warn(note, stacklevel=2)
    return table.values


def load_table(path: Path, encoding: str = "utf-8", hints: Hints | None = None) -> Table:
    """As `read_table`, but with the cells' text and lines. The doubts are left to the caller."""
    table = _load(path, encoding, hints or Hints())
    for note in table.notes:
        warnings.warn(note, stacklevel=2)
    return table


def as_hints(sheet: Any, header: Any, decimal: Any, skip_lines: Iterable[int]) -> Hints:
    if not (sheet is None or isinstance(sheet, str)):
        raise ValueError(f"--sheet must be the name of a sheet, not {sheet!r}")
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal must be a point or a comma, not {decimal!r}")
    header = header if header in (None, 0) else as_count(header, "--header, unless 0,")
    return Hints(sheet, header, decimal, frozenset(as_count(n, "--skip-line") for n in skip_lines))


def _load(path: Path, encoding: str, hints: Hints) -> Table:
    piped = str(path) == "-"
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        if suffix in _OTHER_FORMATS:
            raise ValueError(f"{suffix} files cannot be read; save the table as CSV")
        if piped:
            return _parse(_read_all(sys.stdin.buffer), suffix, encoding, hints)
        if path.expanduser().is_dir():
            return open_parquet(path.expanduser(), without_layout(hints).decimal).whole()
        with path.expanduser().open("rb") as file:
            return _parse(_read_all(file), suffix, encoding, hints)
    except ValueError as error:
        raise ValueError(f"{'standard input' if piped else path}: {error}") from None


def _read_all(file: Any) -> bytes:
    """The bytes, unpacked, unless reading them as a table would exhaust the memory."""
    limit, whole = free_host_memory() // MEMORY_A_BYTE, io.BytesIO()
    while chunk := file.read(1 << 24):
        if whole.write(chunk) and whole.tell() > limit:
            raise MemoryError(
                f"the file holds over {limit / 1e6:,.0f} MB, and reading it takes about "
                f"{MEMORY_A_BYTE} times that, which is more memory than is free"
            )
    data = whole.getvalue()
    if isinstance(file, gzip.GzipFile) or not data.startswith(b"\x1f\x8b"):
        return data
    try:
        return _read_all(gzip.GzipFile(fileobj=io.BytesIO(data)))
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"the gzip file is damaged ({error})") from None


def _parse(data: bytes, suffix: str, encoding: str, hints: Hints) -> Table:
    """The content tells the format, since standard input has no name and exports misname."""
    if not data:
        raise ValueError("the file is empty")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from gpuclust.table.workbook import parse_workbook

        return parse_workbook(data, hints)
    if hints.sheet is not None or (suffix in _WORKBOOKS and suffix != ".xls"):
        raise ValueError("this is not a workbook" + ", so drop --sheet" * (hints.sheet is not None))
    if suffix == ".parquet" or data[:4] == data[-4:] == b"PAR1":
        return parse_parquet(data, without_layout(hints))
    if suffix == ".npy" or data.startswith(b"\x93NUMPY"):
        return parse_npy(data, without_layout(hints))
    data = as_utf8_lines(data, encoding)
    if suffix == ".arff" or _ARFF_START.match(data):
        return parse_arff(data.decode(), without_layout(hints).decimal)
    return parse_delimited(data, hints)


def without_layout(hints: Hints) -> Hints:
    if hints.header is not None or hints.skip_lines:
        raise ValueError("--header and --skip-line are for CSV files and workbooks")
    return hints


def undecodable(encoding: str, data: bytes) -> str:
    guess = "utf-16" if b"\0" in data[:100] else "cp1252"
    return f"is not {encoding.upper()} text; name the encoding, as in --encoding {guess}"


def as_utf8_lines(data: bytes, encoding: str, first_line: int = 1) -> bytes:
    """The text in UTF-8, with every line ending in a line feed."""
    advice = undecodable(encoding, data)
    try:
        if not (codecs.lookup(encoding).name == "utf-8" and data.isascii()):
            data = data.decode(encoding).encode().removeprefix(codecs.BOM_UTF8)
    except LookupError:
        raise ValueError(f"--encoding: {encoding!r} is not a known encoding") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + first_line
        raise ValueError(f"line {line} {advice}") from None
    if (at := data.find(b"\0")) >= 0:
        line = data.count(b"\n", 0, at) + first_line
        raise ValueError(f"line {line} {advice}" if at < 4 else f"line {line} has a NUL character")
    # Windows programs that write CRLF in text mode leave CR CR LF; DOS ends files with Ctrl-Z.
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    data = data.removesuffix(b"\x1a")
    return data if data.endswith(b"\n") else data + b"\n"
