"""Refuse what cannot fit, before allocating it."""

from numbers import Real

from gpuclust.ops.portable import Ops

_TRIFLE = 1 << 22  # bytes that Python itself takes unasked; asking would outlast the work


def require_memory(
    needed: float, free: float, what: str, way_out: str, max_memory: float | None = None
) -> None:
    """Raise `MemoryError` unless `needed` bytes are within both `free` and `max_memory`."""
    _check(max_memory)
    if max_memory is not None and needed > max_memory:
        limit = f"max_memory is {_size(max_memory)}"
    elif needed > free:
        limit = f"only {_size(free)} is free"
    else:
        return
    raise MemoryError(f"{what} needs {_size(needed)}, but {limit}. {way_out}")


def require_gpu_memory(needed: float, ops: Ops, what: str, way_out: str) -> None:
    """The same for an amount that only a GPU needs, such as one with `ops.scratch_bytes` in it."""
    require_memory(needed, ops.free_gpu_memory(), what, way_out)


def free_memory_for(most: float, ops: Ops) -> float:
    """What is free for work of at most so many bytes. The host is not asked about a trifle."""
    return ops.free_memory() if most > _TRIFLE else ops.free_gpu_memory()


def memory_budget(free: float, max_memory: float | None) -> float:
    """The bytes to spend where more memory only saves time."""
    _check(max_memory)
    return free / 2 if max_memory is None else min(max_memory, 0.9 * free)


def _check(max_memory: float | None) -> None:
    if max_memory is not None and not (isinstance(max_memory, Real) and max_memory > 0):
        raise ValueError(f"max_memory must be a positive number of bytes, not {max_memory!r}")


def _size(count: float) -> str:
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:,.1f} {unit}"
    return f"{count:.0f} bytes"
