"""Small calls of the public API that between them launch every variant of every CUDA kernel.

A test holds them to that. `python -m tests.support.public_calls` makes them on the GPU, for
compute-sanitizer to watch. Each folder of tests keeps its own in `gpu_calls.py`.
"""

from importlib import import_module

from tests.support.cache import CHECKOUT


def make_public_calls() -> None:
    for path in sorted(CHECKOUT.glob("tests/*/gpu_calls.py")):
        import_module(f"tests.{path.parent.name}.gpu_calls").make_calls()


if __name__ == "__main__":
    import cupy

    # Memory from CuPy's pool is padded and reused, which hides faults from the sanitizer.
    cupy.cuda.set_allocator(None)
    make_public_calls()
    print("all calls returned")
