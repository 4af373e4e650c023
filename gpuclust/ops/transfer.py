"""Moving whole arrays between libraries."""

from typing import Any

import array_api_compat as compat
import numpy as np

from gpuclust.ops import gpu
from gpuclust.ops.records import Array

_DLPACK_CPU = 1


def is_cudf(data: Any) -> bool:
    """A frame, a series or an index of cuDF."""
    return type(data).__module__.startswith("cudf.")


def is_array(data: Any) -> bool:
    """Of any array-API library, or of any other CUDA library, such as Numba."""
    if compat.is_array_api_obj(data):
        return True
    return not is_cudf(data) and hasattr(data, "__cuda_array_interface__")


def as_array(array: Any) -> Array:
    """An `is_array`, or cuDF's numbers, under the array API. `to_kind_of` knows its library."""
    if is_cudf(array):
        return gpu.cudf_view(array.to_cupy(), array.index)
    if compat.is_torch_array(array):
        array = array.detach()
        return array.float() if str(array.dtype) == "torch.bfloat16" else array  # which NumPy lacks
    return array if compat.is_array_api_obj(array) else gpu.cupy_view(array)


def kind_of(data: Any) -> Array:
    """An array of the library and the device in which results for any input are returned."""
    if is_cudf(data):
        xp = gpu.open_gpu().xp
        return gpu.cudf_view(xp.broadcast_to(xp.zeros(()), data.shape), data.index)
    return as_array(data) if is_array(data) else np.empty(0)


def in_host_memory(array: Array) -> bool:
    """Whether NumPy can view the array, as it can a PyTorch or JAX array on the CPU."""
    return isinstance(array, np.ndarray) or array.__dlpack_device__()[0] == _DLPACK_CPU


def to_numpy(array: Array) -> np.ndarray:
    """The array on the host, without a copy if it is there already."""
    if isinstance(array, np.ndarray | np.generic):
        return np.asarray(array)
    if is_cudf(array):
        return np.asarray(array.to_numpy())
    array = as_array(array)
    if holder := _cupy_device(array):
        with holder.activate():
            return holder.download(holder.upload(array))[0]
    if in_host_memory(array):
        return np.from_dlpack(array)
    return np.asarray(compat.to_device(array, "cpu") if compat.is_torch_array(array) else array)


def to_kind_of(original: Any, result: Array) -> Array:
    """A result in the library, and on the device, of the input that it came from."""
    kind = kind_of(original)
    if isinstance(kind, np.ndarray):
        return to_numpy(result)
    if holder := _cupy_device(kind):
        with holder.activate():
            return gpu.in_library_of(kind, holder.upload(result))
    xp = compat.array_namespace(kind)
    if compat.is_cupy_array(result):
        if (index := gpu.gpu_index_of(kind)) is not None:
            holder = gpu.Gpu(index)
            with holder.activate():  # torch.asarray would try the buffer protocol
                return xp.from_dlpack(holder.upload(result))
        result = to_numpy(result)
    elif in_host_memory(kind) and gpu.gpu_index_of(result) is not None:
        result = to_numpy(result)
    return xp.asarray(result, device=compat.device(kind))


def _cupy_device(array: Array) -> gpu.Gpu | None:
    """The GPU of a CUDA array, unless its library makes its own copies and needs no CuPy."""
    index = gpu.gpu_index_of(array)
    if index is None or compat.is_torch_array(array) or compat.is_jax_array(array):
        return None
    return gpu.Gpu(index)
