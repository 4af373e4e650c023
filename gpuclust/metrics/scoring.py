"""The space that a score reads: the choice of device, and memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gpuclust.data.memory import require_gpu_memory
from gpuclust.distances.input import DistanceInput, read_input
from gpuclust.distances.objects import Objects
from gpuclust.distances.space import Space
from gpuclust.ops.choice import back_end

_WORKING_COPIES = 3  # of the rows: prepared, sorted and scored
KEPT_CELLS = 1 << 24  # of a matrix that is kept, to spare a slow metric a second call


@contextmanager
def open_space(X: Any, metric: Any, params: Any, device: str, share: float = 1) -> Iterator[Space]:
    """X on its device. `share` is the part of the n x n distances that is going to be read."""
    given = read_input(X, metric, params, condensed=True, sparse=True)
    n = given.n
    cells = n * given.metric.width if given.metric else 0
    job = given.job("silhouette", share * n * cells, _WORKING_COPIES * cells * given.itemsize)
    with back_end(given.kind, device, job) as ops:
        if isinstance(given.data, Objects) and share >= 0.5 and n * n <= KEPT_CELLS:
            given = DistanceInput(given.data.square())
        needed = given.copied_bytes(_WORKING_COPIES, ops) + ops.scratch_bytes(n, 8)
        require_gpu_memory(needed, ops, f"Scoring {n:,} rows", 'Use device="cpu".')
        yield given.space(ops, in_units=False, squared=True, stacklevel=4)
