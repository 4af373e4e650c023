"""What all estimators share."""

from typing import Any

import array_api_compat as compat
from sklearn.base import BaseEstimator, ClusterMixin

from gpuclust.ops import gpu
from gpuclust.ops.transfer import to_numpy


class Clusterer(ClusterMixin, BaseEstimator):
    """An estimator that outlives the GPU it was fitted on."""

    def __getstate__(self) -> dict[str, Any]:
        """Arrays are pickled as NumPy."""
        return {
            name: to_numpy(value) if _on_a_device(value) else value
            for name, value in super().__getstate__().items()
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
    return compat.is_array_api_obj(value) and not compat.is_numpy_array(value)
