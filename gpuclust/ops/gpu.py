"""One GPU, through CuPy: memory, copies and launches. The one module that imports CuPy."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from gpuclust.kernels.cuda.launch import Kernel

_INSTALL = (
    "install gpuclust with the extra that matches the CUDA version shown by nvidia-smi, "
    'for example pip install ".[cuda13]" or ".[cuda12]" in its checkout'
)


class GpuUnavailableError(RuntimeError):
    """No usable GPU; the message says why."""


class Gpu:
    """A CUDA device. All work is queued on CuPy's current stream."""

    def __init__(self, index: int) -> None:
        import cupy

        self.index = index
        self.xp: Any = import_module("array_api_compat.cupy")
        self.device: Any = cupy.cuda.Device(index)

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Make this the current device. Every other method expects that, and so does `xp`.

        array-api-compat accepts `device=` for CuPy, but allocates on the current device.
        """
        import cupy

        previous = cupy.cuda.runtime.getDevice()
        try:
            with self.device:
                yield
        finally:
            # CuPy's `with` need not return to a device that was chosen by `Device.use`.
            cupy.cuda.runtime.setDevice(previous)

    @contextmanager
    def beside(self) -> Iterator[None]:
        """Activate, and queue this thread's work on a second stream. It is finished on leaving.

        CuPy copies from the host through its pool of pinned buffers, without waiting, so uploads
        in here overlap the kernels of other streams.
        """
        with self.activate(), _second_stream(self.index) as stream:
            try:
                yield
            finally:
                stream.synchronize()

    def upload(self, array: Any) -> Any:
        """A C-contiguous array on this device, from the host or from any CUDA library."""
        import cupy

        source = gpu_index_of(array)
        if source not in (None, self.index):
            # Our stream does not wait for work that is queued on another GPU.
            cupy.cuda.Device(source).synchronize()
        return cupy.asarray(array, order="C")

    def download(self, *arrays: Any) -> list[np.ndarray]:
        """Wait for the stream, once, and copy the arrays to the host."""
        import cupy

        return [cupy.asnumpy(array) for array in arrays]

    def launch(
        self,
        kernel: "Kernel",
        grid: tuple[int, ...],
        block: int,
        *arguments: Any,
        variant: int | None = None,
    ) -> None:
        import cupy

        from gpuclust.kernels.cuda.launch import launch

        stream = cupy.cuda.get_current_stream().ptr
        launch(kernel, variant, grid, block, arguments, device=self.index, stream=stream)

    def free_memory(self) -> int:
        """Bytes that can be allocated, counting what CuPy's pool holds unused."""
        import cupy

        pool = cupy.get_default_memory_pool()
        free = cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        limit = pool.get_limit()
        return int(min(free, limit - pool.used_bytes()) if limit else free)

    def describe(self) -> str:
        import cupy

        facts = cupy.cuda.runtime.getDeviceProperties(self.index)
        return (
            f"{facts['name'].decode()}, compute capability {facts['major']}.{facts['minor']}, "
            f"{facts['totalGlobalMem'] / 1e9:.0f} GB"
        )


@cache
def _second_stream(index: int) -> Any:
    """One for each device, because CuPy's pool keeps the memory of each stream apart."""
    import cupy

    return cupy.cuda.Stream(non_blocking=True)


def count_gpus() -> int:
    """The number of usable GPUs. If there is none, raises `GpuUnavailableError` to say why."""
    try:
        import cupy
    except ImportError as error:
        problem = "is not installed" if error.name == "cupy" else f"does not load ({error})"
        raise GpuUnavailableError(f"CuPy {problem}; {_INSTALL}") from error
    try:
        count = int(cupy.cuda.runtime.getDeviceCount())
    except RuntimeError as error:
        raise GpuUnavailableError(
            f"CuPy finds no NVIDIA GPU with a recent enough driver ({error}); "
            "install or update the driver until nvidia-smi lists the GPU"
        ) from error
    try:
        import_module("numba_cuda")
        from gpuclust.kernels.cuda.launch import cuda
    except ImportError as error:
        raise GpuUnavailableError(f"numba-cuda does not load ({error}); {_INSTALL}") from error
    if not cuda.is_available():
        raise GpuUnavailableError(f"numba-cuda finds no CUDA driver or compiler; {_INSTALL}")
    return count


def open_gpu(index: int | None = None) -> Gpu:
    """The GPU with that number, or CuPy's current one."""
    count = count_gpus()
    import cupy

    if index is not None and index >= count:
        raise GpuUnavailableError(f"there is no GPU {index}; the last one is cuda:{count - 1}")
    return Gpu(cupy.cuda.runtime.getDevice() if index is None else index)


def gpu_index_of(array: Any) -> int | None:
    """The number of the GPU that holds a CuPy or other CUDA array; None for any other array."""
    if not hasattr(array, "__cuda_array_interface__"):
        return None
    if hasattr(array, "__dlpack_device__"):
        return int(array.__dlpack_device__()[1])
    count_gpus()  # says what to install
    import cupy

    # Numba's own arrays have no DLPack.
    address = array.__cuda_array_interface__["data"][0]
    return int(cupy.cuda.runtime.pointerGetAttributes(address).device) if address else 0
