"""NumPy's files."""

import io
from tokenize import TokenError

import numpy as np

from gpuclust.io.cells.store import CellStore, clean
from gpuclust.io.cells.values import typed_table
from gpuclust.io.source import FileTable, unique_names


def parse_npy(data: bytes, decimal: str | None) -> FileTable:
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
    return typed_table(store, list(map(clean, names)) or unique_names([""] * len(columns)), decimal)


def _storable(column: np.ndarray) -> np.ndarray:
    kind = column.dtype.kind
    if column.ndim > 1 or kind not in "biufMUS":
        raise ValueError(f"cells must be real numbers, text or dates, not {column.dtype}")
    if kind in "US":
        return column.astype(str).astype(object)
    if kind == "f":
        return column.astype(np.float32 if column.itemsize <= 4 else np.float64)
    return column.astype("datetime64[us]" if kind == "M" else column.dtype.newbyteorder("="))
