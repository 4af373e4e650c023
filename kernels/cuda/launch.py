"""Declare and launch CUDA kernels. The one module that imports Numba's CUDA target.

A kernel declares its parameter types, and a launch with any others is refused. So the
signatures that the tests compile are all the signatures that can run.
"""

import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from gpuclust.kernels.cache import enable_caching

__all__ = ["Kernel", "Parameter", "cuda", "device_function", "kernel", "launch"]

Function = Callable[..., Any]

# numba-cuda, which takes the place of `numba.cuda`, or else its successor.
_MLIR = find_spec("numba_cuda") is None and find_spec("numba_cuda_mlir") is not None
cuda: Any = import_module("numba_cuda_mlir.cuda" if _MLIR else "numba.cuda")

# Numba loads a kernel at its first launch, and fails if two threads do that at once.
_launching = threading.Lock()


def _load_array_support() -> None:
    """numba-cuda overloads `np.row_stack` when it first compiles, and NumPy 2.5 has none."""
    if _MLIR or hasattr(np, "row_stack"):
        return
    vars(np)["row_stack"] = lambda arrays: np.vstack(arrays)
    try:
        import_module("numba.cuda.np.arrayobj")
    finally:
        del vars(np)["row_stack"]


_load_array_support()


@dataclass(frozen=True)
class Parameter:
    """A C-contiguous array, or a scalar if `ndim` is 0. The type `real` is the data's float."""

    dtype: str
    ndim: int

    def resolve(self, real: np.dtype) -> np.dtype:
        return real if self.dtype == "real" else np.dtype(self.dtype)


@dataclass(frozen=True, eq=False)
class Kernel:
    """A kernel's source and everything that it can be launched with.

    With `variants` other than `(None,)`, `source` is a factory from variant to function, which
    makes the variant a compile-time constant. The first parameter is always a `real` array.
    """

    source: Function
    parameters: tuple[Parameter, ...]
    variants: tuple[int | None, ...]

    def function(self, variant: int | None) -> Function:
        """The plain Python function of one variant."""
        if variant not in self.variants:
            raise ValueError(f"{self.source.__name__} has no variant {variant}")
        if variant is None:
            return self.source
        function: Function = self.source(variant)
        # The name tells variants apart in a profile, and gives each its own files in the cache.
        function.__qualname__ = f"{self.source.__name__}_{int(variant)}"
        return function

    def bind(self, arguments: Sequence[Any]) -> list[Any]:
        """Check the arrays against the declaration, and give the scalars their declared types."""
        real = np.dtype(arguments[0].dtype)
        if real not in (np.float32, np.float64):
            raise TypeError(f"{self.source.__name__} takes float32 or float64 data, not {real}")
        bound = []
        for position, (parameter, value) in enumerate(zip(self.parameters, arguments, strict=True)):
            dtype = parameter.resolve(real)
            if parameter.ndim == 0:
                value = dtype.type(value)
            elif (value.dtype, value.ndim) != (dtype, parameter.ndim) or not (
                value.flags.c_contiguous and value.size
            ):
                raise TypeError(
                    f"argument {position} of {self.source.__name__} must be a contiguous, "
                    f"non-empty, {parameter.ndim}-dimensional {dtype} array"
                )
            bound.append(value)
        return bound


def kernel(
    signature: str, variants: Sequence[int | None] = (None,)
) -> Callable[[Function], Kernel]:
    """Declare a kernel, with a signature such as `"real[:,:] int32[:] int32"`."""
    parameters = tuple(
        Parameter(re.sub(r"\[.*", "", word), word.count(":")) for word in signature.split()
    )
    return lambda source: Kernel(source, parameters, tuple(variants))


def device_function(function: Function) -> Function:
    """Wrap a helper of kernels. It is always inlined, so constant arguments fold."""
    return cuda.jit(device=True, forceinline=True)(function)


@cache
def dispatcher(kernel: Kernel, variant: int | None) -> Any:
    """Numba's lazy dispatcher for one variant."""
    compiled = cuda.jit(kernel.function(variant))
    enable_caching(compiled)
    return compiled


def launch(
    kernel: Kernel,
    variant: int | None,
    grid: tuple[int, ...],
    block: int,
    arguments: Sequence[Any],
    *,
    device: int,
    stream: int,
) -> None:
    """Queue a kernel on the stream with the given handle, without waiting for it."""
    if any(isinstance(value, np.ndarray) for value in arguments):
        raise TypeError(f"a host array was passed to {kernel.source.__name__}")
    bound = [_Unordered(value) if value.ndim else value for value in kernel.bind(arguments)]
    with _launching, cuda.gpus[device]:
        _configure(dispatcher(kernel, variant), grid, block, _queue(device, stream))(*bound)


class _Unordered:
    """An array that names no stream, since Numba would wait for that one before each launch.

    The kernel is queued on the stream that wrote the array, so it needs no other ordering.
    """

    def __init__(self, array: Any) -> None:
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | {"stream": None}


@lru_cache(maxsize=64)
def _queue(device: int, stream: int) -> Any:
    """Numba's view of a stream. It reuses a launch configuration only for the same object."""
    return cuda.external_stream(stream) if stream else 0


def _configure(compiled: Any, grid: tuple[int, ...], block: int, queue: Any) -> Any:
    """Configure a launch without Numba's warning about small grids.

    Late rounds of a fit are small by nature. A warning filter would be lost whenever the user
    resets the filters, and would hide the warning for the user's own kernels.
    """
    setting = cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS
    cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = False
    try:
        return compiled[grid, block, queue]
    finally:
        cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = setting
