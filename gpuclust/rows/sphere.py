"""Rows and centres of length 1, between which 1 - cos is half the squared distance.

Lengths are under the column weights `scales`, and a column of weight 0 is set to 0. Each row is
first divided by its largest value, so that no square leaves the range of floats, and so that
multiples of one row become equal.
"""

from typing import NoReturn

import numpy as np
import scipy.sparse

from gpuclust.data.arrays import first_true
from gpuclust.ops.plan import spans
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Array

_EPSILONS = 8  # by which rounding can keep a length from 1


def unit_rows(numbers: Array, scales: np.ndarray, ops: Ops) -> Array:
    """A copy. Refuses a row of zeros."""
    if scipy.sparse.issparse(numbers):
        return _sparse_unit_rows(numbers, scales)
    xp = ops.xp
    n, d = numbers.shape
    weights = ops.upload(scales.astype(ops.float_type(numbers)))
    weighted = (scales != 1).any()
    out = ops.empty((n, d), numbers)
    for span in spans(n, ops.block_cells // (4 * d)):
        rows = numbers[span, :] * xp.sign(weights) if weighted else numbers[span, :]
        peaks = xp.max(xp.abs(rows), axis=1, keepdims=True)
        if (row := first_true(peaks[:, 0] == 0, ops)) >= 0:
            _refuse_zeros(span.start + row, "X", scales)
        rows = rows / peaks
        squares = xp.sum(rows * rows * weights if weighted else rows * rows, axis=1, keepdims=True)
        rows /= xp.sqrt(squares)
        out[span, :] = rows
    return out


def unit_means(means: np.ndarray, scales: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """One of length 1 keeps its bits. One of length 0 has no direction, and takes `fallback`'s."""
    lengths = _lengths(means, scales)[:, None]
    lengths[np.abs(lengths - 1) <= _EPSILONS * np.finfo(means.dtype).eps] = 1
    scaled = means * (scales > 0) / np.where(lengths > 0, lengths, 1)
    return np.where(lengths > 0, scaled, fallback).astype(means.dtype)


def as_directions(means: np.ndarray, scales: np.ndarray, name: str) -> np.ndarray:
    """`unit_means` of centres that a user gave."""
    for row in np.flatnonzero(_lengths(means, scales) == 0)[:1]:
        _refuse_zeros(row, name, scales)
    return unit_means(means, scales, means)


def _lengths(means: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(np.einsum("kd,kd,d->k", means, means, scales)))


def _sparse_unit_rows(rows: scipy.sparse.csr_array, scales: np.ndarray) -> scipy.sparse.csr_array:
    counts = np.diff(rows.indptr)
    owners = np.repeat(np.arange(len(counts)), counts)
    weights = scales[rows.indices]
    values = rows.data * np.sign(weights)
    peaks = np.zeros(len(counts))
    np.maximum.at(peaks, owners, np.abs(values))
    if not peaks.all():
        _refuse_zeros(np.argmin(peaks), "X", scales)
    values /= peaks[owners]
    values /= np.sqrt(np.bincount(owners, weights * values * values))[owners]
    parts = values.astype(rows.dtype, copy=False), rows.indices, rows.indptr
    return scipy.sparse.csr_array(parts, shape=rows.shape)


def _refuse_zeros(row: int | np.integer, name: str, scales: np.ndarray) -> NoReturn:
    fault = "all zero" if scales.all() else "zero in every column that has weight"
    raise ValueError(
        f"row {row} of {name} is {fault}, so it has no cosine distance; "
        "leave out such rows, or use the euclidean metric"
    )
