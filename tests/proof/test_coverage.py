"""No kernel escapes the emulator."""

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
