"""Arrays in the form that kernels want."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


def aligned(shape: tuple[int, ...], dtype: DTypeLike, make: Any = np.zeros) -> np.ndarray:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = make(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view, so that writable and read-only input share one compiled kernel."""
    view = array.view()
    view.flags.writeable = False
    return view
