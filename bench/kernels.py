"""Print what the CUDA kernels ask of a GPU, from their machine code, and count launches and waits.

This needs no GPU, but the test-cuda extra.
"""

from collections.abc import Callable
from functools import partial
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
                code, block = compiled[target], signatures.max_block_size(signature.name)
                loop = code.inner_loop()
                moves = sum(opcode.startswith(_MEMORY) for opcode in loop)
                mix = f"{sass.count_arithmetic(loop)} + {moves} of {len(loop)}"
                cells += [code.registers, f"{_occupancy(target, code, block):.0%}", mix]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


def _print_launches() -> None:
    import gpuclust as gc
    from bench.workloads import table

    X = table("blobs", 400, 4, "float32")
    on_gpu: dict[str, Any] = {"device": "cuda"}
    seeded: dict[str, Any] = on_gpu | {"random_state": 0}
    fits: dict[str, Callable[[], Any]] = {
        **{
            f"{method} linkage": partial(gc.linkage, X, method, **on_gpu)
            for method in ("ward", "average", "single")
        },
        "k-means, k = 4": lambda: gc.KMeans(4, **seeded).fit(X),
        "k-prototypes, k = 4, one start": lambda: gc.KPrototypes(
            4, categorical=[0], n_init=1, **seeded
        ).fit(X.round()),
        "k-medoids, k = 4": lambda: gc.KMedoids(4, **seeded).fit(X),
        "Gaussian mixture, k = 4": lambda: gc.GaussianMixture(4, **seeded).fit(X),
        "spectral, k = 4": lambda: gc.SpectralClustering(4, **seeded).fit(X),
    }
    print(f"\n| fit of 400 x 4 | iterations | launches | waits |\n{'| --- ' * 4}|")
    for name, fit in fits.items():
        with import_module("tests.support.emulated_gpu").emulated_gpu() as gpu:
            iterations = getattr(fit(), "n_iter_", "")
        print(f"| {name} | {iterations} | {gpu.launches.total()} | {gpu.waits} |")


if __name__ == "__main__":
    import_module("tests.support.cache").isolate_numba_cache()  # shares the tests' compiled kernels
    _print_resources()
    _print_launches()
