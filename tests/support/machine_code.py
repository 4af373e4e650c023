"""Compile kernels to machine code as a launch would, with no GPU, and judge the result.

`python -m tests.support.machine_code [NAME]` prints the resources and the inner loop of each
signature whose name contains NAME.
"""

import argparse
import inspect
from collections import Counter
from contextlib import ExitStack
from typing import Any
from unittest import mock

from tests.support.cache import cuda_cache
from tests.support.fake_device import fake_device
from tests.support.sass import FLOAT64, MachineCode, count_arithmetic, read_cubin
from tests.support.signatures import Signature, find_signatures, max_block_size

# A T4, an A100 and an H100, as numba-cuda names them at a launch.
TARGETS = {"7.5": (7, 5, ""), "8.0": (8, 0, ""), "9.0": (9, 0, "a")}
MAX_SHARED_BYTES = 48 * 1024
REGISTERS_PER_BLOCK = 65536
# From 9.0 on, cuobjdump counts the shared memory that the system reserves for each block.
RESERVED_SHARED_BYTES = {"7.5": 0, "8.0": 0, "9.0": 1024}
# Sums across blocks are float64. These kernels do nothing else, or end a float32 loop with one.
ADD_IN_FLOAT64 = ("add_pieces", "add_up", "draw_candidates")
END_IN_FLOAT64 = ("try_candidates",)


def compile_signature(signature: Signature) -> dict[str, MachineCode]:
    """The machine code for each target. Numba's front end runs once, for the stand-in too."""
    from gpuclust.kernels.cuda.launch import dispatcher

    with ExitStack() as stack:
        for patch in cuda_cache("numba.cuda"):
            stack.enter_context(patch)
        stack.enter_context(fake_device((7, 5)))
        stack.enter_context(mock.patch("numba.cuda.dispatcher._Kernel.bind"))
        # A dispatcher of our own, so that none that launches is left with an unloaded kernel.
        fresh = dispatcher.__wrapped__(signature.kernel, signature.variant)
        cubins = _link_targets(fresh.compile(signature.numba_types()).library)
    return {target: read_cubin(cubin) for target, cubin in cubins.items()}


def _link_targets(library: Any) -> dict[str, bytes]:
    """With NVIDIA's linker, even while the stand-in driver has put its own in that place."""
    from numba.cuda.cudadrv.driver import _Linker

    library._cubin_cache.clear()  # the stand-in keeps PTX there
    with mock.patch.object(_Linker, "complete", inspect.unwrap(_Linker.complete)):
        return {target: bytes(library.get_cubin(cc).code) for target, cc in TARGETS.items()}


def find_problems(signature: Signature, compiled: dict[str, MachineCode]) -> list[str]:
    """What would make the kernel slow, or stop it from launching."""
    problems = []
    threads = max_block_size(signature.name)
    for target, code in compiled.items():
        if signature.real == "float32" and (leaks := _float64_leaks(signature, code)):
            problems.append(f"{target}: float64 instructions {dict(Counter(leaks))}")
        if code.stack_bytes:
            problems.append(f"{target}: {code.stack_bytes} bytes of stack or spills")
        if code.shared_bytes - RESERVED_SHARED_BYTES[target] > MAX_SHARED_BYTES:
            problems.append(f"{target}: {code.shared_bytes} bytes of shared memory")
        if code.registers * threads > REGISTERS_PER_BLOCK:
            problems.append(f"{target}: {code.registers} registers for each of {threads} threads")
    return problems


def _float64_leaks(signature: Signature, code: MachineCode) -> list[str]:
    if signature.name in ADD_IN_FLOAT64:
        return []
    if signature.name in END_IN_FLOAT64:
        return [opcode for opcode in code.inner_loop() if FLOAT64.match(opcode)]
    return code.float64_opcodes()


def describe(target: str, code: MachineCode) -> str:
    loop = code.inner_loop()
    mix = ", ".join(f"{count} {opcode}" for opcode, count in Counter(loop).most_common(8))
    return (
        f"  {target}: {code.registers} registers, {code.shared_bytes} B shared, "
        f"{code.stack_bytes} B stack, {len(code.opcodes)} instructions\n"
        f"       inner loop of {len(loop)}, {count_arithmetic(loop)} floating-point: {mix}"
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.support.machine_code")
    parser.add_argument("name", nargs="?", default="", help="part of kernel[-variant]-float32|64")
    name = parser.parse_args(arguments).name
    signatures = [signature for signature in find_signatures() if name in str(signature)]
    if not signatures:
        parser.error(f"no signature contains {name!r}")
    for signature in signatures:
        print(signature, flush=True)
        compiled = compile_signature(signature)
        for target, code in compiled.items():
            print(describe(target, code))
        for problem in find_problems(signature, compiled):
            print("  PROBLEM", problem)


if __name__ == "__main__":
    main()
