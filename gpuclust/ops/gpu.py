"""One GPU, through CuPy: memory, copies and launches. The one module that imports CuPy."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from gpuclust.kernels.cuda.launch import Kernel

_INSTALL = (
    "install gpuclust with the extra that matches the CUDA version shown by nvidia-smi, "
    'for example pip install ".[cuda13]" or ".[cuda12]" in its checkout'
)
_LARGEST_PINNED = 1 << 28  # bytes; a block of a streamed table is no larger
_LARGEST_QUEUED = 1 << 24  # bytes of a download that goes through pinned memory
_DLPACK_CUDA = (2, 13)  # device memory and managed memory
_KILOHERTZ, _MULTIPROCESSORS, _FLOAT64_SLOWDOWN = 13, 16, 87  # numbers of device attributes
_OUT_OF_MEMORY = ("cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY")  # runtime's, driver's


class GpuUnavailableError(RuntimeError):
    """No usable GPU; the message says why."""


class GpuFallbackWarning(RuntimeWarning):
    """The CPU takes over work that was meant for a GPU; the message says why."""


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
        A lack of memory is always a `MemoryError`, although only CuPy's pool raises one itself.
        """
        import cupy

        previous = cupy.cuda.runtime.getDevice()
        try:
            with self.device:
                yield
        except Exception as error:
            if not _is_out_of_memory(error):
                raise
            raise MemoryError(
                f"cuda:{self.index} has run out of memory ({error}). "
                'Use float32 data, fewer rows or device="cpu".'
            ) from error
        finally:
            # CuPy's `with` need not return to a device that was chosen by `Device.use`.
            cupy.cuda.runtime.setDevice(previous)

    @contextmanager
    def beside(self) -> Iterator[None]:
        """Activate, and queue this thread's work on a second stream. It is finished on leaving.

        CuPy copies from the host through its pool of pinned buffers, without waiting, so uploads
        in here overlap the kernels of other streams. The memory of such an upload is reused by this
        stream as soon as it is dropped, so wait for the kernels that read it before dropping it.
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
        if source is not None and source != self.index:
            return self._from_peer(array, Gpu(source))
        if isinstance(array, np.ndarray) and array.nbytes > _LARGEST_PINNED:
            return self._in_pieces(array)
        if source is not None and type(array) is not cupy.ndarray:
            array = cupy.from_dlpack(array)  # which waits for the stream of its library
        return cupy.asarray(array, order="C")

    def _from_peer(self, array: Any, peer: "Gpu") -> Any:
        """Neither GPU's streams wait for the other's, and the source may be freed on return."""
        import cupy

        with peer.activate():
            array = peer.upload(array)
            peer.device.synchronize()
        copied = cupy.asarray(array, order="C")
        self.download()
        return copied

    def _in_pieces(self, array: np.ndarray) -> Any:
        """`cupy.asarray` would pin as much host memory again, and its pool would keep that."""
        import cupy

        copied = cupy.empty(array.shape, array.dtype)
        step = max(1, _LARGEST_PINNED * len(array) // array.nbytes)
        for start in range(0, len(array), step):
            piece = np.ascontiguousarray(array[start : start + step])
            copied[start : start + step].set(piece)
            self.download()
        return copied

    def download(self, *arrays: Any) -> list[np.ndarray]:
        """Wait for the stream, once, and copy the arrays, if there are any, to the host.

        Only a copy into pinned memory can be queued. Large arrays follow the wait instead.
        """
        import cupy
        import cupyx

        pinned = {}
        for position, array in enumerate(arrays):
            if 0 < array.nbytes <= _LARGEST_QUEUED:
                pinned[position] = cupyx.empty_pinned(array.shape, array.dtype)
                array.get(out=pinned[position], blocking=False)
        cupy.cuda.get_current_stream().synchronize()
        return [
            pinned[position].copy() if position in pinned else array.get()
            for position, array in enumerate(arrays)
        ]

    def to_half(self, array: Any) -> Any:
        """A float16 copy of a float32 array, rounded to nearest."""
        return array.astype(np.float16, order="C")

    def half_product(self, a: Any, b: Any, out: Any) -> None:
        """`out = a @ b.T` on tensor cores, from contiguous float16 rows into contiguous float32.

        `cupy.matmul` would round the result to float16 too.
        """
        import cupy
        from cupy.cuda import cublas, runtime

        handle = self.device.cublas_handle
        cublas.setStream(handle, cupy.cuda.get_current_stream().ptr)
        one = np.ones(1, np.float32)
        zero = np.zeros(1, np.float32)
        (m, d) = a.shape
        n = len(b)
        # cuBLAS reads by columns, so it is asked for the transpose: b @ a.T.
        cublas.gemmEx(
            handle, cublas.CUBLAS_OP_T, cublas.CUBLAS_OP_N, n, m, d,
            one.ctypes.data, b.data.ptr, runtime.CUDA_R_16F, d, a.data.ptr, runtime.CUDA_R_16F, d,
            zero.ctypes.data, out.data.ptr, runtime.CUDA_R_32F, n,
            cublas.CUBLAS_COMPUTE_32F, cublas.CUBLAS_GEMM_DEFAULT,
        )  # fmt: skip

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

    def peak_rate(self, itemsize: int) -> float:
        """Multiply-adds a second, by the card's own account, in floats of that size."""
        import cupy

        attribute = partial(cupy.cuda.runtime.deviceGetAttribute, device=self.index)
        capability = int(self.device.compute_capability)
        lanes = 64 if capability <= 80 else 128
        rate = attribute(_MULTIPROCESSORS) * lanes * attribute(_KILOHERTZ) * 1e3
        return float(rate if itemsize == 4 else rate / attribute(_FLOAT64_SLOWDOWN))

    def identity(self) -> tuple[Any, ...]:
        """The kind of card, and the versions of what drives it."""
        import cupy

        runtime = cupy.cuda.runtime
        versions = runtime.driverGetVersion(), runtime.runtimeGetVersion(), cupy.__version__
        return _description(self.index), *versions

    def describe(self) -> str:
        return _description(self.index)


@cache  # because the runtime takes milliseconds to list a card's properties
def _description(index: int) -> str:
    import cupy

    facts = cupy.cuda.runtime.getDeviceProperties(index)
    return (
        f"{facts['name'].decode()}, compute capability {facts['major']}.{facts['minor']}, "
        f"{facts['totalGlobalMem'] / 1e9:.0f} GB"
    )


def _is_out_of_memory(error: Exception) -> bool:
    import cupy

    if isinstance(error, MemoryError):  # and not the host's, or one that is already explained
        return isinstance(error, cupy.cuda.memory.OutOfMemoryError)
    return any(code in str(error) for code in _OUT_OF_MEMORY)


@cache
def _second_stream(index: int) -> Any:
    """One for each device, because CuPy's pool keeps the memory of each stream apart."""
    import cupy

    return cupy.cuda.Stream(non_blocking=True)


def zeroed_allocations() -> AbstractContextManager[None]:
    """In here, this thread's new CuPy arrays hold zeros, and not what the pool held before."""
    import cupy

    allocate = cupy.cuda.get_allocator()

    def zeros(size: int) -> Any:
        memory = allocate(size)
        memory.memset_async(0, size)
        return memory

    return cupy.cuda.using_allocator(zeros)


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
            "install or update the driver until nvidia-smi lists the GPU. A process that was "
            'forked after its parent used the GPU finds none either; start it by "spawn"'
        ) from error
    if not (find_spec("numba_cuda") or find_spec("numba_cuda_mlir")):
        raise GpuUnavailableError(
            f"neither numba-cuda nor numba-cuda-mlir is installed; {_INSTALL}"
        )
    try:
        from gpuclust.kernels.cuda.launch import cuda
    except ImportError as error:
        raise GpuUnavailableError(f"numba-cuda does not load ({error}); {_INSTALL}") from error
    if not cuda.is_available():
        raise GpuUnavailableError(f"numba-cuda finds no CUDA driver or compiler; {_INSTALL}")
    return count


def open_gpu(index: int | None = None) -> Gpu:
    """The GPU with that number, or CuPy's current one, if it can take work."""
    count = count_gpus()
    import cupy

    if index is not None and index >= count:
        raise GpuUnavailableError(f"there is no GPU {index}; the last one is cuda:{count - 1}")
    gpu = Gpu(cupy.cuda.runtime.getDevice() if index is None else index)
    _require_usable(gpu.index)
    return gpu


@cache  # of successes alone
def _require_usable(index: int) -> None:
    """A GPU is listed even if it is too old, too full for a context, or another process's alone."""
    import cupy

    gpu = Gpu(index)
    if int(gpu.device.compute_capability) < 75 and cupy.cuda.runtime.runtimeGetVersion() >= 13000:
        raise GpuUnavailableError(
            f"cuda:{index} ({gpu.describe()}) is too old for CUDA 13, which needs capability 7.5"
        )
    try:
        with gpu.activate():
            gpu.free_memory()
    except (MemoryError, RuntimeError) as error:
        raise GpuUnavailableError(
            f"cuda:{index} takes no work ({error.__cause__ or error}); "
            "nvidia-smi shows what else is using it"
        ) from error


def gpu_index_of(array: Any) -> int | None:
    """The number of the GPU that holds an array of the array API; None if no GPU does."""
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack_device__"):
        return None
    kind, index = array.__dlpack_device__()
    return int(index) if kind in _DLPACK_CUDA else None


def cupy_view(array: Any) -> Any:
    """Of any object with the CUDA array interface."""
    count_gpus()  # says what to install
    import cupy

    address = array.__cuda_array_interface__["data"][0]
    runtime = cupy.cuda.runtime
    index = runtime.pointerGetAttributes(address).device if address else runtime.getDevice()
    with Gpu(index).activate():
        view = cupy.asarray(array)
    return _remembering(view, _as_numba_array) if hasattr(array, "copy_to_host") else view


def cudf_view(values: Any, index: Any) -> Any:
    """CuPy's `values` of a frame of cuDF, whose results of one value a row are series again."""

    def convert(result: Any) -> Any:
        by_row = result.shape == (len(index),)
        return import_module("cudf").Series(result, index=index) if by_row else result

    return _remembering(values, convert)


def in_library_of(view: Any, result: Any) -> Any:
    """A CuPy array in the library that `view` was made from."""
    return view.convert(result) if isinstance(view, _view_type()) else result


def _as_numba_array(array: Any) -> Any:
    from gpuclust.kernels.cuda.launch import cuda

    with cuda.gpus[array.device.id]:
        return cuda.as_cuda_array(array, sync=False)


def _remembering(array: Any, convert: Callable[[Any], Any]) -> Any:
    view = array.view(_view_type())
    view.convert = convert
    return view


@cache
def _view_type() -> type[Any]:
    import cupy

    class ForeignView(cupy.ndarray):
        """It and its slices know how to `convert` a result for another library."""

        def __array_finalize__(self, parent: Any) -> None:
            self.convert = getattr(parent, "convert", lambda result: result)

    return ForeignView
