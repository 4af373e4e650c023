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
    if isinstance(array, np.ndarray):
        return array
    index = gpu.gpu_index_of(array)
    if index is not None and not compat.is_torch_array(array):
        holder = gpu.Gpu(index)
        with holder.activate():
            return holder.download(holder.upload(array))[0]
    return np.from_dlpack(array if in_host_memory(array) else compat.to_device(array, "cpu"))


def to_kind_of(original: Array, result: Array) -> Array:
    """A result in the library, and on the device, of the input that it came from."""
    if isinstance(original, np.ndarray):
        return to_numpy(result)
    xp, device = compat.array_namespace(original), compat.device(original)
    return xp.asarray(result, device=device)
