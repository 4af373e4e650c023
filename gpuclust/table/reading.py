"""From a path to a table."""

import gzip
import os
import re
import warnings
import zlib
from pathlib import Path

import pandas as pd

from gpuclust.table.arff import parse_arff
from gpuclust.table.delimited import parse_delimited
from gpuclust.table.source import Table

_OTHER_FORMATS = {".json", ".jsonl", ".npy", ".ods", ".parquet", ".xls", ".xlsx", ".zip"}
_ARFF_START = re.compile(r"(?:\s|%.*)*+@relation\b", re.IGNORECASE)


def read_table(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a CSV, TSV or ARFF file, plain or gzipped.

    Parameters
    ----------
    path : str or path-like
        A local file of UTF-8 text. URLs and wildcards have no special meaning.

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

    Warns
    -----
    UserWarning
        If a title is skipped, the header is missing, or a nearly numeric column stays text.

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
    table = load_table(Path(path))
    for name, doubt in table.doubts.items():
        warnings.warn(f"column {name!r} is kept as text: {doubt}", stacklevel=2)
    return table.values


def load_table(path: Path) -> Table:
    """Read a file, keeping its cells' text and line numbers beside the values."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        if suffix in _OTHER_FORMATS:
            raise ValueError(f"{suffix} files cannot be read; save the table as CSV")
        text = _read_text(path.expanduser())
        is_arff = suffix == ".arff" or _ARFF_START.match(text)
        return parse_arff(text) if is_arff else parse_delimited(text)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _read_text(path: Path) -> str:
    """The file's text, with every line ending in a line feed."""
    data = path.read_bytes()
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error) as error:
            raise ValueError(f"the gzip file is damaged ({error})") from None
    advice = "is not UTF-8 text; save the file as UTF-8 (in a spreadsheet, as 'CSV UTF-8')"
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} {advice}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"line {line} {advice}")
    # Windows programs that write CRLF in text mode leave CR CR LF; DOS ends files with Ctrl-Z.
    return re.sub(r"\r\r\n|\r\n?", "\n", text).removesuffix("\x1a") + "\n"
