"""Make array-api-strict's second device behave like GPU memory.

array-api-strict refuses `np.asarray` of such an array, and operations across devices. It allows
`float(x)`, DLPack and moves between devices, each of which is a copy or a wait on a GPU.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from unittest import mock

import array_api_strict as strict
import numpy as np
from array_api_strict._array_object import Array

DEVICE = strict.Device("device1")
DLPACK_CUDA = 2
CONVERSIONS = ("__bool__", "__complex__", "__dlpack__", "__float__", "__index__", "__int__")

_asarray, _empty, _dlpack_device = strict.asarray, strict.empty, Array.__dlpack_device__


class HiddenTransferError(RuntimeError):
    """Data crossed between host and device other than by `Gpu.upload` or `Gpu.download`."""


def on_device(value: object) -> bool:
    return isinstance(value, Array) and value.device == DEVICE


def copy_to_device(array: np.ndarray) -> Array:
    return view_on_device(np.array(array, order="C"))


def view_on_device(array: np.ndarray) -> Array:
    return _asarray(array, device=DEVICE)


def memory_of(array: Array) -> np.ndarray:
    """A NumPy view of the array's memory, past all guards."""
    return array._array


@contextmanager
def guarded_device() -> Iterator[None]:
    """Refuse hidden transfers, and fill new arrays with values that spoil any result."""
    replacements = [
        *((Array, name, _refusing(name)) for name in (*CONVERSIONS, "to_device")),
        (Array, "__dlpack_device__", _dlpack_device_of),
        (strict, "asarray", _asarray_without_transfer),
        (strict, "empty", _poisoned_empty),
        (strict, "empty_like", _poisoned_empty_like),
    ]
    with ExitStack() as patches:
        for owner, name, replacement in replacements:
            patches.enter_context(mock.patch.object(owner, name, replacement))
        yield


def _refusing(name: str) -> Callable:
    method = getattr(Array, name)

    def guarded(array, *arguments, **keywords):
        caller = sys._getframe(1).f_globals.get("__name__", "")
        crosses = on_device(array) != (name == "to_device" and arguments[0] == DEVICE)
        if crosses and not caller.startswith("array_api_strict"):
            raise HiddenTransferError(f"{name} moves data between host and device")
        return method(array, *arguments, **keywords)

    return guarded


def _dlpack_device_of(array):
    return (DLPACK_CUDA, 0) if on_device(array) else _dlpack_device(array)


def _asarray_without_transfer(value, /, *, device=None, **keywords):
    is_array = isinstance(value, Array | np.ndarray)
    if is_array and device is not None and on_device(value) != (device == DEVICE):
        raise HiddenTransferError("asarray moves data between host and device")
    return _asarray(value, device=device, **keywords)


def _poisoned_empty(shape, **keywords):
    array = _empty(shape, **keywords)
    memory = memory_of(array)
    if memory.dtype.kind in "iu":
        memory.fill(np.iinfo(memory.dtype).max - 1)  # no valid index, and no usual sentinel
    else:
        memory.fill(np.nan)
    return array


def _poisoned_empty_like(model, /, *, dtype=None, device=None):
    return _poisoned_empty(model.shape, dtype=dtype or model.dtype, device=device or model.device)
