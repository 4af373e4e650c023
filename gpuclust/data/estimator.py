"""What all estimators share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import array_api_compat as compat
import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin

from gpuclust.data.arrays import is_dask
from gpuclust.ops import gpu
from gpuclust.ops.transfer import to_numpy


class Clusterer(ClusterMixin, BaseEstimator):
    """An estimator that outlives the GPU it was fitted on."""

    def __getstate__(self) -> dict[str, Any]:
        return portable_state(super().__getstate__())


@contextmanager
def unchanged_on_failure(model: BaseEstimator) -> Iterator[None]:
    """For a fit, so that new columns never meet old parameters."""
    before = dict(vars(model))
    try:
        yield
    except BaseException:
        model.__dict__ = before
        raise


def portable_state(state: dict[str, Any]) -> dict[str, Any]:
    """With arrays as NumPy, and without lazy labels, which belong to a cluster's data."""
    return {
        name: to_numpy(value) if _on_a_device(value) else value
        for name, value in state.items()
        if not is_dask(value)
    }


def device_after_fit(device: str) -> str:
    """Where a fitted model works: as it was asked to, unless this machine lacks that GPU."""
    if device.startswith("cuda"):
        try:
            gpu.open_gpu(int(device[5:]) if device[5:].isdecimal() else None)
        except gpu.GpuUnavailableError:
            return "auto"
    return device


def _on_a_device(value: Any) -> bool:
    return compat.is_array_api_obj(value) and not isinstance(value, np.ndarray | np.generic)
