"""From checked input to medoids: the choice of device, and memory."""

import numpy as np

from gpuclust.data.arrays import Source
from gpuclust.data.memory import require_gpu_memory, require_memory
from gpuclust.distances.input import DistanceInput
from gpuclust.distances.objects import Objects
from gpuclust.distances.sparse import any_sparse
from gpuclust.medoids.centres import WORKING_COPIES, Centres, ObjectCentres
from gpuclust.medoids.fasterpam import Solution
from gpuclust.medoids.methods import PamOptions, find_medoids
from gpuclust.ops.choice import back_end
from gpuclust.ops.portable import Ops
from gpuclust.progress import progress_bar

_PASSES = 16  # what a typical search costs for each cell of the matrix, in multiply-adds


def fit_medoids(
    given: DistanceInput,
    weights: np.ndarray,
    options: PamOptions,
    rng: np.random.Generator,
    max_memory: float | None,
    device: str,
    verbose: bool,
) -> tuple[Centres | ObjectCentres, Solution, str]:
    """Also says where the search ran."""
    n = given.n
    k = options.k
    d = given.metric.width if given.metric else 0
    objects = isinstance(given.data, Objects)
    size = options.sample_size or int(np.count_nonzero(weights))
    # The medoids' rows and a copy, the proposed rows, and a GPU's sums for each run of 128 rows.
    cells = size * (2 * k + 64) + size * size // 1024
    if given.metric or objects or size < n:  # otherwise the user's matrix serves as it is
        cells += size * size
    work = options.n_samplings * (size * size * (d + _PASSES * options.n_init) + n * d * k)
    job = given.job("k-medoids", work, (cells + WORKING_COPIES * n * d) * given.itemsize)
    title = f"K-medoids of {n:,} {'objects' if objects else 'rows'}"
    way_out = _way_out(bool(options.sample_size), objects)

    with back_end(given.kind, device, job) as ops:
        needed = cells * given.itemsize + given.copied_bytes(WORKING_COPIES, ops)
        require_memory(needed, ops.free_memory(), title, way_out, max_memory)
        require_gpu_memory(needed + ops.scratch_bytes(n, given.itemsize), ops, title, way_out)
        space = given.space(ops, in_units=False)
        with progress_bar(title, options.n_samplings * options.n_init, verbose) as advance:
            solution = find_medoids(space, weights, options, rng, advance)
        return _centres(given, solution.medoids, ops), solution, ops.name


def _way_out(sampled: bool, objects: bool) -> str:
    if objects:
        return "Use a smaller sample_size." if sampled else 'Use method="clara".'
    if sampled:
        return "Use a smaller sample_size, or float32 data."
    return 'Use method="clara", which holds the matrix of a sample only, or float32 data.'


def _centres(given: DistanceInput, medoids: np.ndarray, ops: Ops) -> Centres | ObjectCentres:
    data, metric, _ = given
    if isinstance(data, Objects):
        return ObjectCentres(medoids, data.take(medoids))
    if metric is None:
        return Centres(medoids, given.n)
    if any_sparse(data):
        rows = data.array[medoids]
    else:
        (rows,) = ops.download(ops.xp.take(data.floats_on(ops), ops.upload(medoids), axis=0))
    return Centres(medoids, metric.width, metric, Source(rows, "the medoids", None))
