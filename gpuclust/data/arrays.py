"""Turn what users pass into arrays of floats, or say what is wrong with it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import array_api_compat as compat
import numpy as np
import scipy.sparse

from gpuclust.data.frames import column_names, from_arrow, match_columns, named_columns
from gpuclust.ops.plan import Job
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import as_array, is_array, is_cudf

# The first words are scikit-learn's, which its checks look for.
_RESHAPE = ". Reshape your data: reshape(-1, 1) makes one column, and reshape(1, -1) one row"


@dataclass(frozen=True)
class Source:
    """An argument as an array of real numbers, still in its own library and on its own device."""

    array: Array
    name: str
    columns: list[Any] | None  # of a data frame

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)

    @cached_property
    def itemsize(self) -> int:
        """Of the floats to compute in: 4 for float32 and narrower, 8 for everything else."""
        xp = np if scipy.sparse.issparse(self.array) else compat.array_namespace(self.array)
        is_float = xp.isdtype(self.array.dtype, "real floating")
        return 4 if is_float and xp.finfo(self.array.dtype).bits <= 32 else 8

    def job(self, name: str | None, work: float = 0, memory: float = 0) -> Job:
        """For the choice of a device."""
        return Job(name, self.shape[0], math.prod(self.shape[1:]), self.itemsize, work, memory)

    def column(self, position: int) -> str:
        return repr(self.columns[position]) if self.columns else str(position)

    def require_rows(self, least: int) -> None:
        """Insist on two dimensions, a column and `least` rows."""
        if len(self.shape) != 2:
            hint = _RESHAPE if len(self.shape) == 1 else ""
            raise ValueError(
                f"{self.name} must be 2D (rows by columns) but has shape {self.shape}{hint}"
            )
        # scikit-learn's wording, which its users and its checks look for.
        for count, what, minimum in zip(self.shape, ("sample", "feature"), (least, 1), strict=True):
            if count < minimum:
                raise ValueError(
                    f"{self.name} has {count} {what}(s) (shape={self.shape}) "
                    f"while a minimum of {minimum} is required."
                )

    def floats_on(self, ops: Ops, itemsize: int | None = None) -> Array:
        """The numbers on the device. This may be the user's own memory: never write to it."""
        xp = ops.xp
        dtype = xp.float32 if (itemsize or self.itemsize) == 4 else xp.float64
        return xp.astype(ops.upload(self.array), dtype, copy=False)

    def copied_cells(self, ops: Ops) -> int:
        """How many numbers `floats_on` has to allocate."""
        array = self.array
        xp = compat.array_namespace(self.array)
        ready = array.dtype in (xp.float32, xp.float64)
        if hasattr(array, "flags"):  # NumPy's and CuPy's
            ready = ready and ops.holds(array) and array.flags.c_contiguous
        return 0 if ready else math.prod(self.shape)

    def largest_magnitude(self, values: Array, ops: Ops) -> float:
        """Of `values`, which are these numbers on the device. Refuses NaN and infinity."""
        xp = ops.xp
        peak = float(np.abs(ops.download(xp.min(values), xp.max(values))).max())
        if np.isfinite(peak):
            return peak
        flat = xp.reshape(values, (-1,))
        at = first_true(~xp.isfinite(flat), ops)
        what = "NaN" if np.isnan(ops.download(flat[at])[0]) else "infinity"
        if values.ndim == 1:
            raise ValueError(f"{self.name} contains {what} at position {at}")
        row, column = divmod(at, values.shape[1])
        raise ValueError(f"{self.name} contains {what} at row {row}, column {self.column(column)}")


def first_true(mask: Array, ops: Ops) -> int:
    """The position of the first true element of a flat mask, or -1."""
    xp = ops.xp
    found, at = ops.download(xp.any(mask), xp.argmax(xp.astype(mask, xp.int8)))
    return int(at) if found else -1


def is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


def refuse_dask(data: Any, name: str) -> None:
    if is_dask(data):
        raise TypeError(
            f"{name} is a Dask collection, but this needs all rows in one place. KMeans, KModes, "
            "KPrototypes and the mixtures take it as it is, and SampledClustering(estimator, "
            f"sample_size) runs any other method on it; {name}.compute() collects it"
        )


def as_source(data: Any, name: str) -> Source:
    """Accept an array of any array-API or CUDA library, nested lists, or a data frame."""
    refuse_dask(data, name)
    if type(data).__module__.startswith("cupyx.scipy.sparse"):
        raise TypeError(f"{name} is a sparse matrix on a GPU; use {name}.get() or {name}.toarray()")
    if scipy.sparse.issparse(data):
        raise TypeError(f"{name} is sparse, but dense data is required; use {name}.toarray()")
    data = from_arrow(data)
    columns = column_names(data)
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(np.ma.getmaskarray(data), np.nan, data.data)
    if is_cudf(data):
        data = _from_cudf(data)
    if isinstance(data, np.ndarray | np.generic) or not is_array(data):
        data = _numbers(data, name, columns)
    data = as_array(data)
    if compat.array_namespace(data).isdtype(data.dtype, "complex floating"):
        raise ValueError(f"Complex data not supported: {name} must hold real numbers")
    return Source(data, name, columns)


def _from_cudf(data: Any) -> Any:
    """Numbers stay on their GPU. Blanks and text go to the host, which names the cell."""
    dtypes = data.dtypes if hasattr(data, "columns") else [data.dtype]
    numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)
    return as_array(data) if numeric and not data.isna().to_cupy().any() else data.to_pandas()


def _numbers(data: Any, name: str, columns: list[Any] | None) -> np.ndarray:
    if columns is not None:
        for column, dtype in zip(columns, data.dtypes, strict=True):
            if str(dtype).lower().startswith(("date", "time", "duration")):
                raise ValueError(f"column {column!r} of {name} holds dates or times, not numbers")
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"the rows of {name} must all have the same length") from error
    if array.dtype.kind in "biufc":
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype.kind not in "OUS":
        raise ValueError(f"{name} must hold numbers, not {array.dtype}")
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError):
        for index, value in np.ndenumerate(array.astype(object)):
            _require_number(value, name, index, columns)
        raise


def _require_number(
    value: Any, name: str, index: tuple[int, ...], columns: list[Any] | None
) -> None:
    try:
        float(value)
    except (TypeError, ValueError) as error:
        place = f"position {index[0] if len(index) == 1 else index}"
        if len(index) == 2:
            place = f"row {index[0]}, column {columns[index[1]] if columns else index[1]!r}"
        blank = value is None or type(value).__name__ == "NAType"
        kind = ValueError if blank else type(error)
        cause = "" if kind is ValueError else f" ({error})"
        if len(index) == 1 and isinstance(value, list | np.ndarray):
            cause = f"; for a column of vectors, pass np.stack({name})"
        raise kind(f"{name} has {value!r:.40} at {place}, which is not a number{cause}") from None


def matched_by_name(source: Source, reference: Source) -> Source:
    """`source` with the columns of `reference`: by name if both are frames, else by position."""
    if source.columns and reference.columns and source.columns != reference.columns:
        fault = "column {first!r} of " + reference.name
        order = match_columns(source.columns, reference.columns, source.name, fault)
        return Source(source.array[:, order], source.name, reference.columns)
    if source.shape[1] != reference.shape[1]:
        raise ValueError(
            f"{source.name} has {source.shape[1]} columns, "
            f"but {reference.name} has {reference.shape[1]}"
        )
    return source


def without_other_columns(X: Any, columns: list[Any] | None) -> Any:
    """A frame less the columns that a fit did not have, which need not be numbers."""
    X = from_arrow(X)
    if columns and set(columns) < set(column_names(X) or ()):
        return named_columns(X, columns, "X")
    return X


def as_at_the_fit(source: Source, columns: list[Any] | None, d: int, owner: str) -> Source:
    """Frames are matched by name, and may have more columns."""
    if not (source.columns and columns):
        require_width(source.shape[1], d, source.name, owner)
    return matched_by_name(source, Source(np.empty((0, d)), "the fit", columns))


def require_width(found: int, expected: int, name: str, owner: str) -> None:
    if found != expected:
        raise ValueError(
            f"{name} has {found} features, but {owner} is expecting {expected} features as input."
        )
