"""The choice of back end, made once for each call.

`device="auto"` relies on a GPU only after a trial: one for each card, software and kind of job.
"""

import hashlib
import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from array_api_compat import is_jax_array

import gpuclust
from gpuclust.kernels import cuda as kernels
from gpuclust.ops import gpu
from gpuclust.ops.cpu import CpuOps
from gpuclust.ops.host import thread_count
from gpuclust.ops.plan import Job
from gpuclust.ops.portable import Ops
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import in_host_memory
from gpuclust.ops.trials import Trial, compare

# Estimates. None of them has been measured beside a GPU.
_CORE_RATE = 1.25e10  # float32 multiply-adds a second, in our kernels; half as many in float64
_SHARE_OF_PEAK = 0.25  # of a card's multiply-adds, that our kernels reach
_BUS_RATE = 5e9  # bytes a second between the host and a GPU
_START_SECONDS = 2.0  # to import CuPy, make a context and load the kernels
_LEAST_GAIN_SECONDS = 0.1  # for which input leaves its GPU

_LIBRARIES = ("nvidia-cublas", "nvidia-cuda-nvcc", "nvidia-cuda-nvrtc", "nvidia-nvjitlink")
_PACKAGES = (
    *("numba", "numba-cuda", "numba-cuda-mlir", "nvidia-nvvm"),
    *(name + suffix for name in _LIBRARIES for suffix in ("", "-cu12")),
)
_PASSED = "ok"

_verdicts: dict[str, str] = {}  # of this process, by key
_trying = threading.RLock()  # so that threads which meet a new card make one trial between them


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
        if chosen and job and not (_is_faster(chosen, job, holder) and trusts(chosen, job)):
            chosen = None
            device = "cpu"

    if chosen is not None:
        from gpuclust.ops.cuda import CudaOps

        with chosen.activate():
            yield CudaOps(chosen)
    elif device == "cpu" or (holder is None and in_host_memory(array)) or is_jax_array(array):
        yield CpuOps()
    else:
        yield Ops(array)  # which writes into arrays, as JAX does not allow


def host_ops() -> Ops:
    """For the small part of a fit that is done on the host, wherever the rows are."""
    return CpuOps()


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


def trusts(card: gpu.Gpu, job: Job) -> bool:
    """Runs the job's trial unless its verdict is known. Warns if the answer is no."""
    if job.name is None:
        return True
    trial = Trial.of(job)
    key = hashlib.sha256(repr((card.identity(), _software(), trial)).encode()).hexdigest()[:32]
    with _trying:
        try:
            if key not in _verdicts:
                _verdicts[key] = _stored_or_new_verdict(verdict_folder() / key, trial, card)
        except MemoryError:  # says nothing about the kernels, and the CPU may have room
            return False
        except Exception as error:  # such as a missing library, so it is not stored
            _verdicts[key] = f"fails with {type(error).__name__}: {error}"
    if _verdicts[key] != _PASSED:
        warnings.warn(
            f"On cuda:{card.index} ({card.describe()}), a trial of {trial} {_verdicts[key]}. "
            "The CPU takes this job. `gpuclust info --check` tries all kernels, and deleting "
            f"{verdict_folder()} makes later processes try again.",
            gpu.GpuFallbackWarning,
            stacklevel=2,
        )
    return _verdicts[key] == _PASSED


def verdict_folder() -> Path:
    cache_home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(cache_home, "gpuclust", "verdicts")


def _stored_or_new_verdict(file: Path, trial: Trial, card: gpu.Gpu) -> str:
    with suppress(OSError):
        if stored := file.read_text("ascii", "replace"):
            return stored
    comparison = compare(trial, f"cuda:{card.index}")
    verdict = _PASSED if comparison.ok else f"differs from the CPU's by {comparison.error:.1e}"
    with suppress(OSError):  # then each process makes its own trials
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(verdict, "ascii")
    return verdict


@cache
def _software() -> tuple[str, ...]:
    """The compilers' versions, and our own kernels, which can change within one version."""
    versions = [found.version for name in _PACKAGES for found in metadata.distributions(name=name)]
    sources = sorted(Path(kernels.__file__).parent.glob("*.py"))
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()
    return gpuclust.__version__, digest, *versions
