"""`python -m tests.support.driver MODULE [ARGUMENTS]` runs a module on the stand-in driver."""

import runpy
import sys

from tests.support.cache import isolate_numba_cache
from tests.support.driver import stand_in

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    isolate_numba_cache()
    del sys.argv[0]
    with stand_in().plugged_in():
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
