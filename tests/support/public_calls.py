"""Small calls of the public API that between them launch every variant of every CUDA kernel.

A test holds them to that. `python -m tests.support.public_calls` makes them on the GPU, for
compute-sanitizer to watch. A feature with a new kernel adds its call here.
"""

import numpy as np
from scipy.spatial.distance import pdist

import gpuclust
from gpuclust.medoids.kmedoids import KMedoids
from gpuclust.ops import gpu
from tests.support.backends import is_emulated

METHODS = ("single", "complete", "average", "weighted", "centroid", "median", "ward")
METRICS = (
    {"metric": "euclidean"},
    {"metric": "euclidean", "w": [1.0, 2.0, 0.5]},
    {"metric": "manhattan"},
    {"metric": "chebyshev"},
    {"metric": "minkowski", "p": 3},
    {"metric": "hamming"},
    {"metric": "gower", "ordinal": [1]},
)


def make_public_calls() -> None:
    many = np.random.default_rng(0).normal(size=(700, 3)).astype(np.float32)
    few = many[:70]  # not a whole number of tiles or warps
    for options in METRICS:
        gpuclust.pairwise_distances(few, device="cuda", **options)
        gpuclust.closest_pair(few, device="cuda", **options)
    for method in METHODS:
        gpuclust.linkage(few, method, device="cuda")
        gpuclust.linkage(pdist(few).astype(np.float32), method, device="cuda")
    for method in ("ward", "average"):  # small inputs skip the rounds
        gpuclust.linkage(many, method, device="cuda")
    KMedoids(3, random_state=0, device="cuda").fit(few)


if __name__ == "__main__":
    if not is_emulated(gpu.open_gpu()):
        import cupy

        # Memory from CuPy's pool is padded and reused, which hides faults from the sanitizer.
        cupy.cuda.set_allocator(None)
    make_public_calls()
    print("all calls returned")
