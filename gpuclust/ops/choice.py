"""The choice of back end, made once for each call."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from array_api_compat import is_jax_array

from gpuclust.ops import gpu, trust
from gpuclust.ops.contract import Ops
from gpuclust.ops.cpu import CpuOps
from gpuclust.ops.host import thread_count
from gpuclust.ops.job import Job
from gpuclust.ops.portable import PortableOps
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import in_host_memory

# Estimates. None of them has been measured beside a GPU.
_CORE_RATE = 1.25e10  # float32 multiply-adds a second, in our kernels; half as many in float64
_SHARE_OF_PEAK = 0.25  # of a card's multiply-adds, that our kernels reach
_BUS_RATE = 5e9  # bytes a second between the host and a GPU
_START_SECONDS = 2.0  # to import CuPy, make a context and load the kernels
_LEAST_GAIN_SECONDS = 0.1  # for which input leaves its GPU


@contextmanager
def back_end(array: Array, device: str, job: Job | None = None) -> Iterator[Ops]:
    """The primitives for an input array, with their device made current.

    Without a `job`, `"auto"` works where the array is.
    """
    match = isinstance(device, str) and re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", device)
    if not match:
        raise ValueError(f'device must be "auto", "cpu", "cuda" or "cuda:N", not {device!r}')
    holder = gpu.gpu_index_of(array)
    if device.startswith("cuda"):
        chosen = gpu.open_gpu(int(match[1]) if match[1] else holder)
    elif device == "cpu" or (holder is None and not _worth_starting_a_gpu(array, job)):
        chosen = None
    else:
        chosen = _usable_gpu(holder)
        if chosen and job and not (_is_faster(chosen, job, holder) and trust.trusts(chosen, job)):
            chosen = None
            device = "cpu"

    if chosen is not None:
        from gpuclust.ops.cuda import CudaOps

        with chosen.activate():
            yield CudaOps(chosen)
    elif device == "cpu" or (holder is None and in_host_memory(array)) or is_jax_array(array):
        yield CpuOps()
    else:
        yield PortableOps(array)  # which writes into arrays, as JAX does not allow


def _worth_starting_a_gpu(array: Array, job: Job | None) -> bool:
    """For input that no GPU holds. It decides without importing CuPy."""
    if job is None or job.suits_cpu:
        return False
    return _cpu_seconds(job) > _START_SECONDS and in_host_memory(array)


def _usable_gpu(index: int | None) -> gpu.Gpu | None:
    try:
        return gpu.open_gpu(index)
    except gpu.GpuUnavailableError:
        return None


def _cpu_seconds(job: Job) -> float:
    return job.work * (job.inner_itemsize / 4) / (_CORE_RATE * thread_count())


def _is_faster(card: gpu.Gpu, job: Job, holder: int | None) -> bool:
    """Than the CPU, counting the copy that one of the two needs."""
    if job.suits_cpu:
        return False
    seconds = job.work / (_SHARE_OF_PEAK * card.peak_rate(job.inner_itemsize))
    copy_seconds = job.rows * job.columns * job.itemsize / _BUS_RATE
    if holder is not None:
        return seconds < _cpu_seconds(job) + copy_seconds + _LEAST_GAIN_SECONDS
    with card.activate():
        fits = job.memory < card.free_memory()
    return fits and seconds + copy_seconds < _cpu_seconds(job)
