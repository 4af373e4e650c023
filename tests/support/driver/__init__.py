"""A stand-in for NVIDIA's driver, on which the real CuPy and numba-cuda run without a GPU.

Device memory is host memory, and each kernel's PTX, CuPy's own included, is translated to C.
docs/testing.md says what that shows and what it does not.
"""

import ctypes
import gc
import tempfile
from contextlib import ExitStack, contextmanager
from functools import cache

from tests.support.driver.trace import Trace
from tests.support.driver.wiring import load_driver, wire_cupy, wire_numba

_GRAIN = 512  # bytes; CuPy's pool hands out multiples

T4 = {
    "name": b"Stand-in T4",
    "capability": 75,
    "multiprocessors": 40,
    "kilohertz": 1_590_000,
    "float64_slowdown": 32,
    "driver_version": 13_090,
    "run_kernels": True,
    "memory": 15 << 30,
}


class Card(ctypes.Structure):
    """As in driver.h."""

    _fields_ = (
        ("name", ctypes.c_char * 64),
        ("count", ctypes.c_int),
        ("capability", ctypes.c_int),
        ("multiprocessors", ctypes.c_int),
        ("kilohertz", ctypes.c_int),
        ("float64_slowdown", ctypes.c_int),
        ("driver_version", ctypes.c_int),
        ("reserved", ctypes.c_int),
        ("run_kernels", ctypes.c_int),
        ("memory", ctypes.c_uint64),
        ("used", ctypes.c_uint64),
    )


class Driver:
    """Two T4s, which CuPy finds only while they are `plugged_in`."""

    def __init__(self):
        self._library = load_driver()
        self.card = Card.in_dll(self._library, "card")
        for name, value in T4.items():
            setattr(self.card, name, value)
        self._peak_bytes = 0
        wire_cupy()

    @contextmanager
    def plugged_in(self):
        import cupy

        with ExitStack() as stack:
            stack.enter_context(self.changed(count=2))
            for patch in wire_numba():
                stack.enter_context(patch)
            cupy.cuda.set_allocator(self._allocate)
            yield self

    @contextmanager
    def changed(self, **facts):
        """The cards, with other values for some fields of `Card`."""
        before = {name: getattr(self.card, name) for name in facts}
        try:
            for name, value in facts.items():
                setattr(self.card, name, value)
            yield
        finally:
            for name, value in before.items():
                setattr(self.card, name, value)

    @contextmanager
    def room(self, size):
        """Only so many more bytes can be allocated."""
        import cupy

        gc.collect()
        pool = cupy.get_default_memory_pool()
        pool.free_all_blocks()
        scraps = pool.free_bytes()  # of blocks that are partly in use
        plugs = []
        with self.changed(memory=self.card.used):
            while scraps >= _GRAIN:  # those of other streams are out of reach
                try:
                    plugs.append(pool.malloc(scraps))
                except MemoryError:
                    scraps = 0 if scraps == _GRAIN else max(scraps // 2, _GRAIN)
        with self.changed(memory=self.card.used + int(size)):
            yield

    @contextmanager
    def traced(self, run_kernels=True, cub=True):
        """Gives a `Trace`, which is filled on leaving. Kernels can be skipped, for large sizes.

        With `cub`, CuPy reduces by CUB's blocks, as on a GPU, so its grids are the real ones.
        Each of those kernels takes seconds to compile.
        """
        import cupy

        trace = Trace()
        self._peak_bytes = before = cupy.get_default_memory_pool().used_bytes()
        with tempfile.NamedTemporaryFile("r") as file, self.changed(run_kernels=run_kernels):
            cupy._core.set_reduction_accelerators(["cub"] if cub else [])
            self._library.trace_to(file.name.encode())
            try:
                yield trace
            finally:
                self._library.trace_to(None)
                cupy._core.set_reduction_accelerators([])
                trace.read(file)
                trace.peak_bytes = self._peak_bytes - before

    def _allocate(self, size):
        """From CuPy's pool, but filled with NaNs, which are -1 as integers."""
        import cupy

        pool = cupy.get_default_memory_pool()
        memory = pool.malloc(size)
        self._peak_bytes = max(self._peak_bytes, pool.used_bytes())
        if self.card.run_kernels:
            ctypes.memset(memory.ptr, 0xFF, size)
        return memory


@cache
def stand_in():
    """Call this before anything opens NVIDIA's driver, which CuPy and Numba try only once."""
    return Driver()
