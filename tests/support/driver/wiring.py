"""Point CuPy and Numba at the stand-in, where they would reach machine code and not the driver."""

import ctypes
import math
import mmap
import os
import re
import traceback
from functools import cache, wraps
from importlib import import_module
from unittest import mock

import numpy as np

from tests.support.cache import cache_folder, cuda_cache
from tests.support.driver import build
from tests.support.driver.instructions import c_name
from tests.support.driver.ptx import synchronises


class _Compiled(ctypes.Structure):
    _fields_ = (("body", ctypes.c_void_p), ("synchronises", ctypes.c_int))


@ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.POINTER(_Compiled))
def _translate(image, name, compiled):
    try:
        ptx = image.decode()
        body = ctypes.CDLL(build.kernel_library(ptx))[c_name(name.decode())]
        compiled[0] = _Compiled(ctypes.cast(body, ctypes.c_void_p), synchronises(ptx))
    except Exception:
        traceback.print_exc()  # the launch then fails


@cache
def load_driver():
    """From now on, whatever opens libcuda.so.1 in this process gets the stand-in."""
    driver = ctypes.CDLL(build.driver_library())
    driver.find_function.restype = ctypes.c_void_p
    ctypes.c_void_p.in_dll(driver, "translate").value = ctypes.cast(
        _translate, ctypes.c_void_p
    ).value
    os.environ["CUPY_COMPILE_WITH_PTX"] = "1"
    os.environ["CUPY_CACHE_DIR"] = str(cache_folder("driver/cupy"))
    return driver


@cache
def wire_cupy():
    _redirect_runtime()
    for name in ("cublas", "cusparse"):
        library = build.math_library(name)
        ctypes.CDLL(library)
        if name == "cublas":  # which is only looked for together with this one
            ctypes.CDLL(build.empty_library(library.name.split("-")[0].replace("blas", "blasLt")))
    import cupy

    cupy._core.set_routine_accelerators([])  # CUB's device routines come as machine code
    cupy._core.set_reduction_accelerators([])  # and its block reductions compile slowly
    cupy.cuda.thrust.sort = _sort
    cupy.cuda.thrust.argsort = _argsort


def _redirect_runtime():
    """CuPy links the CUDA runtime statically, so each function of it gets a jump to ours."""
    module = build.cupy_module("api/runtime")
    listing = re.findall(r"(\w+) [tT] (\w+)$", build.list_symbols(module, "--defined-only"), re.M)
    offsets = {name: int(offset, 16) for offset, name in listing}
    entry = ctypes.cast(ctypes.CDLL(module).PyInit_runtime, ctypes.c_void_p).value
    base = entry - offsets["PyInit_runtime"]
    libc = ctypes.CDLL(None)
    for name, offset in offsets.items():
        if re.match("cuda[A-Z]", name) and name != "cudaRuntimeGetVersion":
            ours = load_driver().find_function(name.removesuffix("_v2").encode())
            jump = b"\x49\xbb" + ours.to_bytes(8, "little") + b"\x41\xff\xe3"  # through r11
            page = (base + offset) & -mmap.PAGESIZE
            everything = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
            libc.mprotect(ctypes.c_void_p(page), 2 * mmap.PAGESIZE, everything)
            ctypes.memmove(base + offset, jump, len(jump))


def _device_array(address, dtype, shape):
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype).reshape(shape)


def _sort(dtype, data, keys, shape):
    """Thrust's, along the last axis."""
    import cupy

    values = _device_array(data, dtype, shape)
    stream = ctypes.c_uint64(cupy.cuda.get_current_stream().ptr)
    load_driver().queued(stream, b"library sort %lu 0", ctypes.c_uint64(values.nbytes))
    values.sort()


def _argsort(dtype, indices, data, keys, shape):
    order = np.argsort(_device_array(data, dtype, shape), kind="stable")
    _device_array(indices, np.int64, shape)[...] = order
    _sort(dtype, data, keys, shape)


@cache
def wire_numba():
    """Its linker stops at PTX, which gets a cache of its own. Returns the patches for that."""
    from cuda.core import ObjectCode

    from gpuclust.kernels.cuda.launch import cuda

    package = "numba.cuda" if cuda.__name__ == "numba.cuda" else "numba_cuda_mlir.numba_cuda"
    linkers = import_module(f"{package}.cudadrv.driver")._Linker

    @wraps(linkers.complete)  # the check of machine code unwraps it
    def complete(linker):
        if any(each.code_type == "ltoir" for each in linker._object_codes):
            linker.additional_flags = ["-ptx"]
            ptx = linker.get_linked_ptx()
        else:
            (ptx,) = (each.code for each in linker._object_codes)
        return ObjectCode.from_cubin(bytes(ptx) + b"\0")

    return [mock.patch.object(linkers, "complete", complete), *cuda_cache(package)]
