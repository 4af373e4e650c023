"""No kernel escapes the emulator, or relies on one compiler."""

import re

from tests.support.cache import CHECKOUT, KERNELS
from tests.support.public_calls import make_public_calls
from tests.support.signatures import find_kernels


def test_public_calls_launch_every_variant_of_every_kernel(emulated):
    kernels = find_kernels()
    names = [kernel.source.__name__ for kernel in kernels]
    assert names
    assert len(set(names)) == len(names), "launches are counted by name"

    make_public_calls()

    declared = {(kernel.source.__name__, each) for kernel in kernels for each in kernel.variants}
    launched = set(emulated.gpu.launches) - {("half_product", None)}  # which is cuBLAS's
    assert declared - launched == set(), "add a call to a tests/*/gpu_calls.py"
    assert launched - declared == set(), "declare kernels at the top level of kernels/cuda/*.py"


def test_no_kernel_calls_len():
    """numba-cuda-mlir 0.6 gives the size of an array for it, whatever its axes."""
    for file in set(KERNELS.glob("cuda/*.py")) - {KERNELS / "cuda" / "launch.py"}:
        assert not re.search(r"\blen\(", file.read_text("utf-8")), f"use .shape[0] in {file.name}"


def test_only_the_launcher_imports_a_compiler():
    for file in [*KERNELS.rglob("*.py"), *(CHECKOUT / "gpuclust").rglob("*.py")]:
        pattern = r"^\s*(import|from) numba(\.cuda|_cuda| import .*\bcuda\b)"
        assert not re.search(pattern, file.read_text("utf-8"), re.M), file
