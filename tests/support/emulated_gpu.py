"""A stand-in for `gpuclust.ops.gpu.Gpu`, so that whole fits take the GPU's route on a CPU."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from unittest import mock

import array_api_strict as strict
import numpy as np

from gpuclust.ops import gpu as gpu_module
from tests.support.device_arrays import DEVICE, copy_to_device, guarded_device, memory_of, on_device
from tests.support.emulator import run_kernel
from tests.support.signatures import max_block_size

if TYPE_CHECKING:
    from gpuclust.kernels.cuda.launch import Kernel


class EmulatedGpu:
    """Arrays live on array-api-strict's second device, and kernels run on the emulator.

    Attributes
    ----------
    launches : Counter
        Launches by kernel name and variant.
    waits, downloaded_bytes : int
        Calls of `download`, and what they copied.
    free_bytes : int
        What `free_memory` reports. Set it to stand in for a small GPU.
    """

    index = 0
    xp: Any = strict
    device: Any = DEVICE

    def __init__(self) -> None:
        self.launches: Counter[tuple[str, int | None]] = Counter()
        self.waits = 0
        self.downloaded_bytes = 0
        self.free_bytes = 2**30
        self._activations = 0

    @contextmanager
    def activate(self) -> Iterator[None]:
        self._activations += 1
        try:
            yield
        finally:
            self._activations -= 1

    beside = activate  # there are no streams

    def upload(self, array: Any) -> Any:
        if not on_device(array):
            return copy_to_device(np.asarray(array))
        # Like CuPy, hand back the caller's own memory where that will do.
        return array if memory_of(array).flags.c_contiguous else copy_to_device(memory_of(array))

    def download(self, *arrays: Any) -> list[np.ndarray]:
        copies = [_device_memory(array, "download").copy() for array in arrays]
        self.waits += 1
        self.downloaded_bytes += sum(copy.nbytes for copy in copies)
        return copies

    def to_half(self, array: Any) -> Any:
        """array-api-strict has no float16, so the rounded values are held in float32."""
        with np.errstate(over="ignore"):
            rounded = _device_memory(array, "to_half").astype(np.float16)
        return copy_to_device(rounded.astype(np.float32))

    def half_product(self, a: Any, b: Any, out: Any) -> None:
        a, b, out = (_device_memory(array, "half_product") for array in (a, b, out))
        for array in (a, b, out):
            if array.dtype != np.float32 or not array.flags.c_contiguous:
                raise TypeError("half_product takes contiguous halves, and gives float32")
        np.matmul(a.astype(np.float16).astype(np.float32), b.T.astype(np.float16), out=out)
        self.launches["half_product", None] += 1

    def launch(
        self,
        kernel: "Kernel",
        grid: tuple[int, ...],
        block: int,
        *arguments: Any,
        variant: int | None = None,
    ) -> None:
        name = kernel.source.__name__
        if not self._activations:
            raise RuntimeError(f"{name} was launched outside `with gpu.activate()`")
        if block > max_block_size(name):
            raise RuntimeError(f"{name} is not known to have registers for {block} threads")
        values = [
            _device_memory(value, name) if parameter.ndim else value
            for parameter, value in zip(kernel.parameters, arguments, strict=True)
        ]
        # Each kernel runs forwards and backwards in turn.
        reverse = self.launches[name, variant] % 2 == 1
        run_kernel(kernel, grid, block, *values, variant=variant, reverse=reverse)
        self.launches[name, variant] += 1

    def free_memory(self) -> int:
        return self.free_bytes

    def peak_rate(self, itemsize: int) -> float:
        return 1e13

    def describe(self) -> str:
        return "the emulator, not a GPU"


@contextmanager
def emulated_gpu() -> Iterator[EmulatedGpu]:
    """In here gpuclust finds exactly one GPU, the emulated one."""
    gpu = EmulatedGpu()

    def open_gpu(index: int | None = None) -> EmulatedGpu:
        if index not in (None, 0):
            raise gpu_module.GpuUnavailableError(f"there is no GPU {index}; the last one is cuda:0")
        return gpu

    class SameGpu:
        def __new__(cls, index: int) -> EmulatedGpu:
            return open_gpu(index)

    with (
        guarded_device(),
        mock.patch.object(gpu_module, "Gpu", SameGpu),
        mock.patch.object(gpu_module, "count_gpus", return_value=1),
        mock.patch.object(gpu_module, "open_gpu", open_gpu),
        mock.patch.object(gpu_module, "gpu_index_of", _gpu_index_of),
        mock.patch("gpuclust.ops.choice.trusts", return_value=True),  # tried on the driver
    ):
        yield gpu


def _gpu_index_of(array: Any) -> int | None:
    return 0 if on_device(array) else None


def _device_memory(array: Any, receiver: str) -> np.ndarray:
    if not on_device(array):
        raise TypeError(f"a host array was passed to {receiver}; is a `device=` missing?")
    return memory_of(array)
