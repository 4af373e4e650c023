"""What a new user waits for."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

from bench.command import CHECKOUT, run
from bench.measure import Row, median_seconds


def rows(quick: bool) -> Iterator[Row]:
    command = [sys.executable, "-m", "gpuclust", "--help"]
    ask = partial(subprocess.run, command, cwd=CHECKOUT, capture_output=True, check=True)
    yield {"work": "gpuclust --help", "seconds": median_seconds(ask, 5)[0]}
    libraries = [sys.executable, "-c", "import duckdb, numba, pandas, sklearn.base"]
    load = partial(subprocess.run, libraries, check=True)
    yield {"work": "importing the demo's libraries alone", "seconds": median_seconds(load, 3)[0]}
    with tempfile.TemporaryDirectory() as cache:
        for when in "the first time", "kernels cached":
            row, _ = run("demo", **({} if quick else {"NUMBA_CACHE_DIR": cache}))
            yield {"work": f"gpuclust demo, {when}", **row}
