"""The choice of back end, made once for each call."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from array_api_compat import is_jax_array

from gpuclust.ops import gpu
from gpuclust.ops.contract import Ops
from gpuclust.ops.cpu import CpuOps
from gpuclust.ops.portable import PortableOps
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import in_host_memory

# Multiply-adds that keep a few cores busy for seconds, about what it takes to start CuPy and load
# the kernels. An estimate, not a measurement.
_WORTH_A_GPU = 5e10


@contextmanager
def back_end(array: Array, device: str, *, work: float = 0, memory: float = 0) -> Iterator[Ops]:
    """The primitives for an input array, with their device made current.

    `work` (multiply-adds) and `memory` (bytes) tell `"auto"` whether host data should move.
    """
    match = isinstance(device, str) and re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", device)
    if not match:
        raise ValueError(f'device must be "auto", "cpu", "cuda" or "cuda:N", not {device!r}')
    holder = gpu.gpu_index_of(array)
    if device == "auto":
        chosen = _gpu_if_it_helps(array, holder, work, memory)
    elif device == "cpu":
        chosen = None
    else:
        chosen = gpu.open_gpu(int(match[1]) if match[1] else holder)

    if chosen is not None:
        from gpuclust.ops.cuda import CudaOps

        with chosen.activate():
            yield CudaOps(chosen)
    elif device == "cpu" or (holder is None and in_host_memory(array)) or is_jax_array(array):
        yield CpuOps()
    else:
        yield PortableOps(array)  # which writes into arrays, as JAX does not allow


def _gpu_if_it_helps(
    array: Array, holder: int | None, work: float, memory: float
) -> gpu.Gpu | None:
    if holder is None and (work < _WORTH_A_GPU or not in_host_memory(array)):
        return None
    try:
        candidate = gpu.open_gpu(holder)
    except gpu.GpuUnavailableError:
        return None
    with candidate.activate():
        return candidate if holder is not None or memory < candidate.free_memory() else None
