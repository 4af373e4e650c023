"""What this installation has, and whether its GPU agrees with its CPU."""

import platform
from importlib import metadata

import gpuclust
from gpuclust.ops import gpu
from gpuclust.ops.trials import ALGORITHMS, WIDE, Trial, TrialResult, compare

_PACKAGES = ("numpy", "scipy", "numba", "scikit-learn", "pandas", "array-api-compat", "numba-cuda")
_CUPY_PACKAGES = ("cupy-cuda13x", "cupy-cuda12x", "cupy")
_METRICS = ("manhattan", "chebyshev", "cosine", "hamming", "gower")
_FILTERED = ("ward linkage", "k-means", "spectral clustering")  # by tensor cores, if wide


def versions() -> dict[str, str | None]:
    """Of gpuclust and what it runs on; None where a package is not installed."""
    found: dict[str, str | None] = {
        "gpuclust": gpuclust.__version__,
        "python": platform.python_version(),
    }
    found |= {name: _version(name) for name in _PACKAGES}
    if found["numba-cuda"] is None and (successor := _version("numba-cuda-mlir")):
        found["numba-cuda-mlir"] = successor
    return found | {"cupy": next(filter(None, map(_version, _CUPY_PACKAGES)), None)}


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def gpus() -> list[str]:
    """A line about each GPU. Raises `GpuUnavailableError` to say why there is none."""
    return [f"cuda:{index}: {gpu.open_gpu(index).describe()}" for index in range(gpu.count_gpus())]


def compare_with_cpu(device: str) -> list[TrialResult]:
    """Run each algorithm on a small table, on `device` and on the CPU."""
    trials = []
    for itemsize in (8, 4):
        trials += [Trial(name, itemsize) for name in ALGORITHMS]
        trials += [Trial("distances", itemsize, metric=metric) for metric in _METRICS]
        trials += [Trial(name, itemsize, WIDE) for name in _FILTERED]
    return [compare(trial, device) for trial in trials]
