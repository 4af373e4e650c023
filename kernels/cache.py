"""Numba's cache of compiled kernels on disk, for the CPU and CUDA alike."""

from contextlib import suppress
from functools import partial
from pickle import UnpicklingError
from typing import Any

# What an empty, cut-off or zeroed file raises, and a disk that is full or read-only.
_FILE_FAULTS = (EOFError, UnpicklingError, OSError)


def enable_caching(dispatcher: Any) -> None:
    """The cache only saves time, so where it fails the kernel is compiled again."""
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # a read-only install, and no home folder either
        return
    # The cache keeps its class, for which numba-cuda's dispatcher checks.
    cache = dispatcher._cache
    cache.load_overload = partial(_load, cache.load_overload)
    cache.save_overload = partial(_save, cache.save_overload, cache.flush)


def _load(load: Any, signature: Any, context: Any) -> Any:
    with suppress(*_FILE_FAULTS):
        return load(signature, context)
    return None


def _save(save: Any, empty_index: Any, signature: Any, code: Any) -> None:
    """A damaged index is replaced. So is one that names code which could not be written."""
    for _ in range(2):
        with suppress(*_FILE_FAULTS):
            save(signature, code)
            return
        with suppress(OSError):
            empty_index()
