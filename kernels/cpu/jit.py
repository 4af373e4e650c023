"""How CPU kernels are compiled, and the shared formulas wrapped for them."""

from collections.abc import Callable
from typing import Any

from numba import njit

from gpuclust.kernels import formulas
from gpuclust.kernels.cache import enable_caching

# Of the fastmath flags only `contract` (fused multiply-add), so infinities keep their meaning.
# Kernels allocate nothing, and without `_nrt` threads would contend for reference counts.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "_nrt": False,
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls."""
    compiled = njit(**_OPTIONS)(function)  # type: ignore[call-overload]
    enable_caching(compiled)
    return compiled


def helper(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that only kernels call."""
    unwrapped = {"no_cpython_wrapper": True}
    return njit(**_OPTIONS | unwrapped | options)(function)  # type: ignore[call-overload]


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that is always inlined, so that constant arguments fold and loops vectorise."""
    return helper(function, forceinline=True)


accumulate = inlined(formulas.accumulate)
cell = inlined(formulas.cell)
centroid_gap = inlined(formulas.centroid_gap)
lance_williams = inlined(formulas.lance_williams)
merged_size = inlined(formulas.merged_size)
merged_spread = inlined(formulas.merged_spread)
normalise = inlined(formulas.normalise)
precedes = inlined(formulas.precedes)
