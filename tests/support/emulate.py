"""`python -m tests.support.emulate -m MODULE [ARGUMENTS]` runs a module with the emulated GPU."""

import runpy
import sys

from tests.support.cache import isolate_numba_cache


def main() -> None:
    if len(sys.argv) < 3 or sys.argv[1] != "-m":
        sys.exit(__doc__)
    isolate_numba_cache()
    from tests.support.emulated_gpu import emulated_gpu

    module = sys.argv[2]
    del sys.argv[:2]
    with emulated_gpu():
        runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
