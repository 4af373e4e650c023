"""The routes that a computation can take, behind one interface for tests."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any
from unittest import mock

import numpy as np

from gpuclust.ops import gpu as gpu_module
from tests.support.driver import Driver, stand_in
from tests.support.requirements import has_gpu, skip_unless_ci


@dataclass(frozen=True)
class Backend:
    """Pass `asarray(X)` and `device=device` to take this route.

    `to_numpy` also accepts NumPy arrays, and the emulated GPU does not count it as a wait.
    """

    name: str
    device: str
    asarray: Callable[[Any], Any]
    to_numpy: Callable[[Any], np.ndarray]
    gpu: Any = None


@contextmanager
def cpu() -> Iterator[Backend]:
    """NumPy arrays and the Numba CPU kernels."""
    with no_shortcuts_for_few_rows():
        yield Backend("cpu", "cpu", np.asarray, np.asarray)


@contextmanager
def no_shortcuts_for_few_rows() -> Iterator[None]:
    """So that small tests reach the CPU's routes for large hierarchies and silhouettes."""
    with (
        mock.patch("gpuclust.ops.cpu.agglomeration._MOST_ROWS_FOR_A_SQUARE", 0),
        mock.patch("gpuclust.ops.cpu.scores._FEWEST_PAIRS_FOR_TILES", 0),
    ):
        yield


@contextmanager
def portable() -> Iterator[Backend]:
    """The array-API version of each primitive, as for a library that we have no kernels for."""
    if find_spec("array_api_strict") is None:
        skip_unless_ci('array-api-strict is not installed: pip install ".[test]"')
    with mock.patch("gpuclust.ops.choice.in_host_memory", lambda array: not _is_strict(array)):
        yield _strict_backend("portable", "auto")


@contextmanager
def emulated() -> Iterator[Backend]:
    """The CUDA kernels on the emulator."""
    from tests.support.emulated_gpu import emulated_gpu

    with emulated_gpu() as gpu:
        yield _strict_backend("emulated", "cuda", gpu)


@contextmanager
def cuda(side_stream: bool) -> Iterator[Backend]:
    """CuPy arrays, on the default stream or on one that does not wait for it."""
    import cupy

    with (
        nullcontext() if has_gpu() else plugged_in(),
        cupy.cuda.Stream(non_blocking=True) if side_stream else nullcontext(),
    ):
        yield Backend("cuda", "cuda", cupy.asarray, cupy.asnumpy, gpu_module.open_gpu())


@contextmanager
def plugged_in() -> Iterator[Driver]:
    """The stand-in's cards, which `"auto"` trusts, so that no trial shows in a trace."""
    with (
        stand_in().plugged_in() as driver,
        mock.patch("gpuclust.ops.choice.trusts", return_value=True),
    ):
        yield driver


def _is_strict(array: Any) -> bool:
    return type(array).__module__.startswith("array_api_strict")


def _strict_backend(name: str, device: str, gpu: Any = None) -> Backend:
    from tests.support.device_arrays import copy_to_device, memory_of

    def to_numpy(array: Any) -> np.ndarray:
        return memory_of(array).copy() if _is_strict(array) else np.asarray(array)

    return Backend(name, device, copy_to_device, to_numpy, gpu)
