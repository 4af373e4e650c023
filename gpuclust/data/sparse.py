"""SciPy's sparse arrays, whose methods sort and merge entries in place unless they are in order."""

from typing import Any

import numpy as np
import scipy.sparse

from gpuclust.data.arrays import Source, as_source


def as_sparse_rows(X: Any) -> scipy.sparse.csr_array:
    """CSR floats with sorted indices and no entry stored twice. They may be the user's memory."""
    Source(X, "X", None).require_rows(1)
    rows = scipy.sparse.csr_array(X)
    rows.check_format()  # compiled code trusts the indices
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows.astype(f"f{as_source(rows.data, 'X').itemsize}", copy=False)


def sparse_peak(rows: scipy.sparse.csr_array, name: str = "X") -> float:
    """The largest magnitude. Refuses NaN and infinity."""
    for at in np.flatnonzero(~np.isfinite(rows.data))[:1]:
        what = "NaN" if np.isnan(rows.data[at]) else "infinity"
        row = np.searchsorted(rows.indptr, at, side="right") - 1
        raise ValueError(f"{name} contains {what} at row {row}, column {rows.indices[at]}")
    return float(np.abs(rows.data).max(initial=0))
