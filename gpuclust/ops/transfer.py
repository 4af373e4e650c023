"""Moving whole arrays between libraries."""

import array_api_compat as compat
import numpy as np

from gpuclust.ops import gpu
from gpuclust.ops.records import Array

_DLPACK_CPU = 1


def in_host_memory(array: Array) -> bool:
    """Whether NumPy can view the array, as it can a PyTorch or JAX array on the CPU."""
    return isinstance(array, np.ndarray) or array.__dlpack_device__()[0] == _DLPACK_CPU


def to_numpy(array: Array) -> np.ndarray:
    """The array on the host, without a copy if it is there already."""
    if isinstance(array, np.ndarray | np.generic):
        return np.asarray(array)
    if holder := _cupy_device(array):
        with holder.activate():
            return holder.download(holder.upload(array))[0]
    if in_host_memory(array):
        return np.from_dlpack(array)
    return np.asarray(compat.to_device(array, "cpu") if compat.is_torch_array(array) else array)


def to_kind_of(original: Array, result: Array) -> Array:
    """A result in the library, and on the device, of the input that it came from."""
    if isinstance(original, np.ndarray):
        return to_numpy(result)
    if holder := _cupy_device(original):
        with holder.activate():
            return holder.upload(result)
    if in_host_memory(original) and gpu.gpu_index_of(result) is not None:
        result = to_numpy(result)
    return compat.array_namespace(original).asarray(result, device=compat.device(original))


def _cupy_device(array: Array) -> gpu.Gpu | None:
    """The GPU of a CUDA array, unless its library makes its own copies and needs no CuPy."""
    index = gpu.gpu_index_of(array)
    if index is None or compat.is_torch_array(array) or compat.is_jax_array(array):
        return None
    return gpu.Gpu(index)
