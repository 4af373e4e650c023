"""What some tests need beyond the package, and what happens where it is missing."""

import os
import shutil
import sys
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from typing import NoReturn

import pytest

# The emulator and the stand-in device reach into numba-cuda, so this follows pyproject.toml.
NUMBA_CUDA_VERSION = "0.30.4"


def skip_unless_ci(reason: str) -> NoReturn:
    """Skip the test, except in CI, where a check that cannot run must not pass unnoticed."""
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(f"{reason} (required under CI=true)", pytrace=False)
    pytest.skip(reason)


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
