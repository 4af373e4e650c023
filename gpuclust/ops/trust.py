"""Whether `device="auto"` may rely on a GPU: one trial for each card, software and kind of job."""

import hashlib
import os
import threading
import warnings
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

import gpuclust
from gpuclust.kernels import cuda as kernels
from gpuclust.ops.gpu import Gpu, GpuFallbackWarning
from gpuclust.ops.job import Job
from gpuclust.ops.trials import Trial, compare

_LIBRARIES = ("nvidia-cublas", "nvidia-cuda-nvcc", "nvidia-cuda-nvrtc", "nvidia-nvjitlink")
_PACKAGES = (
    *("numba", "numba-cuda", "numba-cuda-mlir", "nvidia-nvvm"),
    *(name + suffix for name in _LIBRARIES for suffix in ("", "-cu12")),
)
_PASSED = "ok"

_verdicts: dict[str, str] = {}  # of this process, by key
_trying = threading.RLock()  # so that threads which meet a new card make one trial between them


def trusts(card: Gpu, job: Job) -> bool:
    """Runs the job's trial unless its verdict is known. Warns if the answer is no."""
    if job.name is None:
        return True
    trial = Trial.of(job)
    key = hashlib.sha256(repr((card.identity(), _software(), trial)).encode()).hexdigest()[:32]
    with _trying:
        try:
            if key not in _verdicts:
                _verdicts[key] = _stored_or_new_verdict(verdict_folder() / key, trial, card)
        except MemoryError:  # says nothing about the kernels, and the CPU may have room
            return False
        except Exception as error:  # such as a missing library, so it is not stored
            _verdicts[key] = f"fails with {type(error).__name__}: {error}"
    if _verdicts[key] != _PASSED:
        warnings.warn(
            f"On cuda:{card.index} ({card.describe()}), a trial of {trial} {_verdicts[key]}. "
            "The CPU takes this job. `gpuclust info --check` tries all kernels, and deleting "
            f"{verdict_folder()} makes later processes try again.",
            GpuFallbackWarning,
            stacklevel=2,
        )
    return _verdicts[key] == _PASSED


def verdict_folder() -> Path:
    cache_home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(cache_home, "gpuclust", "verdicts")


def _stored_or_new_verdict(file: Path, trial: Trial, card: Gpu) -> str:
    with suppress(OSError):
        if stored := file.read_text("ascii", "replace"):
            return stored
    comparison = compare(trial, f"cuda:{card.index}")
    verdict = _PASSED if comparison.ok else f"differs from the CPU's by {comparison.error:.1e}"
    with suppress(OSError):  # then each process makes its own trials
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(verdict, "ascii")
    return verdict


@cache
def _software() -> tuple[str, ...]:
    """The compilers' versions, and our own kernels, which can change within one version."""
    versions = [found.version for name in _PACKAGES for found in metadata.distributions(name=name)]
    sources = sorted(Path(kernels.__file__).parent.glob("*.py"))
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()
    return gpuclust.__version__, digest, *versions
