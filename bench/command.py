"""The command line in a process of its own, from its start to its exit."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from bench.measure import Row

CHECKOUT = Path(__file__).parents[1]
_MEASURED = """
import sys
from gpuclust.cli import main
try:
    main()
finally:
    from bench.measure import peak_mb
    print(peak_mb(), file=sys.stderr)
"""


def run(*arguments: Any, **environment: str) -> tuple[Row, bytes]:
    """With what it printed."""
    command = [sys.executable, "-c", _MEASURED, *map(str, arguments)]
    start = time.perf_counter()
    done = subprocess.run(command, cwd=CHECKOUT, env=os.environ | environment, capture_output=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        raise RuntimeError(done.stderr.decode())
    return {"seconds": seconds, "MB": round(float(done.stderr.split()[-1]))}, done.stdout
