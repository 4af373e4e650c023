"""Output files: checked before the work, and complete or absent after it."""

import csv
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from gpuclust.table.numbers import looks_numeric
from gpuclust.table.source import Table, quote

TABLE_SUFFIXES = (".csv", ".tsv")
_COLUMN = "cluster"


def check_output(path: Path, flag: str, suffixes: Sequence[str], source: Path) -> None:
    """Refuse a path that cannot be written, or that is the input under any name."""
    if path.is_dir():
        raise ValueError(f"{flag}: {path} is a folder; give a file name")
    if path.exists() and source.exists() and path.samefile(source):
        raise ValueError(f"{flag}: {path} is the input file; choose another name")
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"{flag}: the name {path} must end in {' or '.join(suffixes)}")
    folder = path.resolve().parent
    if not folder.is_dir():
        raise ValueError(f"{flag}: the folder {folder} does not exist")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise ValueError(f"{flag}: no permission to write {path}")


def check_column_is_free(table: Table) -> None:
    """Refuse a table that has a cluster column, which spreadsheets and SQL match in any case."""
    for name in table.values.columns:
        if name.casefold() == _COLUMN:
            raise ValueError(
                f"the input already has a column {quote(name)}, and -o would add another; "
                "rename it or delete it"
            )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` if the block succeeds."""
    target = path.resolve()
    with tempfile.TemporaryDirectory(prefix=".gpuclust-", dir=target.parent) as folder:
        scratch = Path(folder, path.name)
        yield scratch
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)


def write_clusters(path: Path, table: Table, labels: np.ndarray) -> None:
    """Write the input's rows, as text, with each row's cluster."""
    check_column_is_free(table)
    columns = [map(_defuse, column.tolist()) for _, column in table.cells.items()]
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
        writer.writerow([*map(_defuse, table.cells.columns), _COLUMN])
        writer.writerows(zip(*columns, labels.tolist(), strict=True))


def _defuse(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    bare = cell.strip()
    if len(bare) > 1 and bare[0] in "=+-@" and not looks_numeric(bare):
        return "'" + cell
    return cell
