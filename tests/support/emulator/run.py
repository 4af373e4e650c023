"""Launch a kernel on NumPy arrays."""

import ctypes
import threading
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from tests.support.emulator.build import kernel_library, runtime_library
from tests.support.signatures import Signature

if TYPE_CHECKING:
    from gpuclust.kernels.cuda.launch import Kernel

MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK = 1024

_one_launch_at_a_time = threading.Lock()
_unused_result = ctypes.c_void_p()  # a compiled function's first argument points to its result


class KernelFault(RuntimeError):
    """The kernel did something that is undefined or refused on a GPU."""


def run_kernel(
    kernel: "Kernel",
    grid: tuple[int, ...],
    block: int,
    *arguments: Any,
    variant: int | None = None,
    reverse: bool = False,
) -> None:
    """Run a kernel to its end. With `reverse`, the last block and the last thread go first."""
    bound = kernel.bind(arguments)
    signature = Signature.of(kernel, variant, bound[0].dtype)
    _check_shape(signature, grid, block)
    words = _pack(bound)
    grid_shape = (ctypes.c_int * 3)(*(*grid, 1, 1)[:3])
    with _one_launch_at_a_time:
        library = _load(signature)
        library.emu_watch_shared()
        for value in bound:
            if isinstance(value, np.ndarray):
                _runtime().emu_watch(value.ctypes.data, value.size, value.itemsize, False)
        fault = _runtime().emu_launch(library.emu_entry, words, grid_shape, block, reverse)
    if fault:
        raise KernelFault(f"{signature}: {fault.decode()}")


def _check_shape(signature: Signature, grid: tuple[int, ...], block: int) -> None:
    sizes = [(block, MAX_BLOCK), *zip(grid, MAX_GRID, strict=False)]
    # A real launch refuses NumPy's integers here.
    valid = all(isinstance(size, int) and 1 <= size <= limit for size, limit in sizes)
    if not (valid and 1 <= len(grid) <= 3):
        raise KernelFault(f"{signature}: invalid launch shape: grid {grid!r}, block {block!r}")


def _pack(arguments: Sequence[Any]) -> ctypes.Array:
    """The arguments in Numba's calling convention, one 64-bit word for each field."""
    words = []
    for value in arguments:
        if isinstance(value, np.ndarray):
            owner = parent = 0
            words += [owner, parent, value.size, value.itemsize, value.ctypes.data]
            words += [*value.shape, *value.strides]
        else:
            words.append(int.from_bytes(value.tobytes(), "little"))
    return (ctypes.c_uint64 * (1 + len(words)))(ctypes.addressof(_unused_result), *words)


@cache
def _load(signature: Signature) -> ctypes.CDLL:
    return ctypes.CDLL(str(kernel_library(signature)))


@cache
def _runtime() -> ctypes.CDLL:
    runtime = ctypes.CDLL(str(runtime_library()))
    pointer, long, integer = ctypes.c_void_p, ctypes.c_long, ctypes.c_int
    runtime.emu_watch.argtypes = [pointer, long, long, integer]
    runtime.emu_launch.argtypes = [pointer, pointer, pointer, integer, integer]
    runtime.emu_launch.restype = ctypes.c_char_p
    return runtime
