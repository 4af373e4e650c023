"""Parquet and NumPy files, whose columns have types."""

import io
from tokenize import TokenError

import numpy as np

from gpuclust.io.atomic import scratch_folder
from gpuclust.io.cell_store import CellStore, check_memory, clean, plain_errors
from gpuclust.io.cell_values import fill_values
from gpuclust.io.parquet import column_names, read_parquet
from gpuclust.io.source import Hints, Table, repeats_note, unique_names


def parse_parquet(data: bytes, hints: Hints) -> Table:
    store = CellStore()
    with scratch_folder() as folder, plain_errors("the Parquet file is damaged"):
        (copy := folder / "rows.parquet").write_bytes(data)
        rows = read_parquet(store.connection, [copy])
        check_memory(len(rows), len(rows.columns), "Use --sample.")
        store.keep(rows.project(", ".join(f"#{i + 1} AS c{i}" for i in range(len(rows.columns)))))
        names = column_names(store.connection, copy)
    return _table(store, names, hints)


def parse_npy(data: bytes, hints: Hints) -> Table:
    """Read a vector, a matrix or a vector of records. Nothing is unpickled."""
    try:
        array = np.load(io.BytesIO(data), allow_pickle=False)
    except (ValueError, EOFError, MemoryError, SyntaxError, TokenError) as error:
        raise ValueError(f"the array is damaged, or holds Python objects ({error})") from None
    if array.ndim not in ((1,) if array.dtype.names else (1, 2)) or not array.size:
        raise ValueError(f"the array must have rows and columns, but its shape is {array.shape}")
    names = list(array.dtype.names or ())
    columns = [array[name] for name in names] or list(array.reshape(len(array), -1).T)
    store = CellStore()
    store.load_arrays([_storable(column) for column in columns])
    return _table(store, list(map(clean, names)) or unique_names([""] * len(columns)), hints)


def _storable(column: np.ndarray) -> np.ndarray:
    kind = column.dtype.kind
    if column.ndim > 1 or kind not in "biufMUS":
        raise ValueError(f"cells must be real numbers, text or dates, not {column.dtype}")
    if kind in "US":
        return column.astype(str).astype(object)
    if kind == "f":
        return column.astype(np.float32 if column.itemsize <= 4 else np.float64)
    return column.astype("datetime64[us]" if kind == "M" else column.dtype.newbyteorder("="))


def _table(store: CellStore, names: list[str], hints: Hints) -> Table:
    if not store.n_rows:
        raise ValueError("the file has no rows")
    rows = np.arange(1, store.n_rows + 1)
    table = Table(store, names, rows, "row", notes=repeats_note(names), declared=range(len(names)))
    return fill_values(table, hints.decimal)
