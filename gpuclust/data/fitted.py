"""Checks of a fitted model's arrays, which users may edit. The kernels check no bounds."""

from typing import Any

import numpy as np

from gpuclust.data.arrays import as_source
from gpuclust.ops.transfer import to_numpy

Shape = tuple[int | None, ...]  # None stands for any length above 0

_LARGEST = 1e140  # whose square, summed over the columns, is still a float


def require_shape(array: Any, name: str, shape: Shape) -> None:
    found = tuple(array.shape)
    if len(found) != len(shape) or any(
        length == 0 if wanted is None else length != wanted
        for length, wanted in zip(found, shape, strict=True)
    ):
        wanted = str(shape).replace("None", "k")
        raise ValueError(f"{name} must have the shape {wanted}, not {found}")


def as_attribute(value: Any, name: str, shape: Shape, largest: float = _LARGEST) -> np.ndarray:
    """Finite floats on the host, which may be the attribute's own memory. float32 stays so."""
    source = as_source(value, name)
    require_shape(source, name, shape)
    array = to_numpy(source.array).astype(f"f{source.itemsize}", copy=False)
    peak = float(np.abs(array).max(initial=0))
    if not np.isfinite(peak):
        raise ValueError(f"{name} contains NaN or infinity")
    if peak > largest:
        raise ValueError(f"{name} has values near {peak:.3g}, which are out of range")
    return array


def as_positions(value: Any, name: str, count: int) -> np.ndarray:
    """At least one whole number, each from 0 to below `count`."""
    array = to_numpy(as_source(value, name).array)
    require_shape(array, name, (None,))
    if array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= count:
        raise ValueError(f"{name} must hold whole numbers from 0 to {count - 1}")
    return array.astype(np.int64, copy=False)
