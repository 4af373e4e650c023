"""What some tests need beyond the package, and what happens where it is missing."""

import os
import platform
import shutil
import sys
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

import pytest

# The emulator and the stand-in device reach into numba-cuda, so this follows pyproject.toml.
NUMBA_CUDA_VERSION = "0.30.4"


def skip_unless_ci(reason: str) -> NoReturn:
    """Skip the test, except in CI, where a check that cannot run must not pass unnoticed."""
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(f"{reason} (required under CI=true)", pytrace=False)
    pytest.skip(reason)


def has_gpu() -> bool:
    """Whether NVIDIA's own driver serves this machine, on Linux, under WSL or on Windows."""
    if sys.platform == "win32":
        return shutil.which("nvidia-smi") is not None
    return os.path.exists("/dev/nvidiactl") or os.path.exists("/dev/dxg")


@cache
def unfit_machine() -> str | None:
    """What the stand-in driver lacks here that pip cannot install, or None."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return "the stand-in driver needs x86-64 Linux"
    if not {"fma", "f16c"} <= set(Path("/proc/cpuinfo").read_text().split()):
        return "the stand-in driver needs a processor with FMA and F16C"
    for program in ("gcc", "nm"):
        if shutil.which(program) is None:
            return f"the stand-in driver needs {program} on the PATH"
    return None


@cache
def missing_driver() -> str | None:
    """Why the stand-in driver cannot run, or None if it can."""
    if reason := unfit_machine():
        return reason
    if not (find_spec("cupy") and (find_spec("numba_cuda") or find_spec("numba_cuda_mlir"))):
        return 'CuPy or numba-cuda is not installed: pip install ".[test,test-cuda]"'
    return None


@cache
def missing_toolchain() -> str | None:
    """Why the checks of CUDA code cannot run on this machine, or None if they can."""
    if sys.platform != "linux":
        return "the CUDA toolchain is only installed on Linux"
    if shutil.which("gcc") is None:
        return "gcc is not on the PATH"
    install = 'pip install ".[test,test-cuda]"'
    for module in ("array_api_strict", "cupy", "numba_cuda"):
        if find_spec(module) is None:
            return f"{module} is not installed: {install}"
    if metadata.version("numba-cuda") != NUMBA_CUDA_VERSION:
        return f"numba-cuda is not version {NUMBA_CUDA_VERSION}: {install}"
    for distribution in ("nvidia-cuda-cuobjdump", "nvidia-cuda-nvdisasm"):
        if not any(metadata.distributions(name=distribution)):
            return f"{distribution} is not installed: {install}"
    return None
