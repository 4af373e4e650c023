"""Print what the CUDA kernels ask of a GPU, from their machine code.

This needs no GPU, but the test-cuda extra.
"""

from importlib import import_module
from typing import Any

# For each multiprocessor: resident threads, and bytes of shared memory. Both have 65,536 registers.
_LIMITS = {"7.5": (1024, 64 * 1024), "9.0": (2048, 228 * 1024)}
_MEMORY = ("LD", "ST", "ULD", "ATOM", "RED")


def _occupancy(target: str, code: Any, block: int) -> float:
    """Registers are given out to warps, in units of 8 for each thread."""
    threads, shared = _LIMITS[target]
    by_registers = 65536 // (block * -(-code.registers // 8) * 8)
    return (
        min(threads // block, by_registers, shared // max(code.shared_bytes, 1)) * block / threads
    )


def _print_resources() -> None:
    machine_code, sass, signatures = (
        import_module(f"tests.support.{name}") for name in ("machine_code", "sass", "signatures")
    )
    columns = [f"{t} {what}" for t in _LIMITS for what in ("registers", "occupancy", "loop")]
    print(f"| kernel | shared bytes | {' | '.join(columns)} |\n{'| --- ' * 8}|")
    for signature in signatures.find_signatures():
        if signature.real == "float32":
            compiled = machine_code.compile_signature(signature)
            cells = [str(signature).removesuffix("-float32"), compiled["7.5"].shared_bytes]
            for target in _LIMITS:
                code = compiled[target]
                block = signatures.max_block_size(signature.name)
                loop = code.inner_loop()
                moves = sum(opcode.startswith(_MEMORY) for opcode in loop)
                mix = f"{sass.count_arithmetic(loop)} + {moves} of {len(loop)}"
                cells += [code.registers, f"{_occupancy(target, code, block):.0%}", mix]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    import_module("tests.support.cache").isolate_numba_cache()  # shares the tests' compiled kernels
    _print_resources()
