"""What all estimators share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, ClusterMixin

from gpuclust.data.arrays import is_dask
from gpuclust.ops import gpu
from gpuclust.ops.transfer import is_array, is_cudf, to_numpy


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


def for_output(model: BaseEstimator, result: Any) -> Any:
    """The result of `transform`, on the host if `set_output` is going to make a frame of it."""
    own = getattr(model, "_sklearn_output_config", {})
    container = own.get("transform", get_config()["transform_output"])
    return result if container == "default" else to_numpy(result)


def portable_state(state: dict[str, Any]) -> dict[str, Any]:
    """With arrays as NumPy, and without lazy labels, which belong to a cluster's data."""
    return {name: _on_host(value) for name, value in state.items() if not is_dask(value)}


def device_after_fit(device: str) -> str:
    """Where a fitted model works: as it was asked to, unless this machine lacks that GPU."""
    if device.startswith("cuda"):
        try:
            gpu.open_gpu(int(device[5:]) if device[5:].isdecimal() else None)
        except gpu.GpuUnavailableError:
            return "auto"
    return device


def _on_host(value: Any) -> Any:
    if is_cudf(value):
        return value.to_pandas() if value.ndim == 2 else to_numpy(value)
    on_a_device = is_array(value) and not isinstance(value, np.ndarray | np.generic)
    return to_numpy(value) if on_a_device else value
