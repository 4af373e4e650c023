"""Calls that launch the kernels of distances and linkage."""

import numpy as np
from scipy.spatial.distance import pdist

import gpuclust

METHODS = ("single", "complete", "average", "weighted", "centroid", "median", "ward")
METRICS = (
    {"metric": "euclidean"},
    {"metric": "euclidean", "w": [1.0, 2.0, 0.5]},
    {"metric": "manhattan"},
    {"metric": "chebyshev"},
    {"metric": "minkowski", "p": 3},
    {"metric": "hamming"},
    {"metric": "gower", "ordinal": [1]},
    {"metric": "canberra"},
    {"metric": "braycurtis"},
)


def make_calls():
    many = np.random.default_rng(0).normal(size=(700, 3)).astype(np.float32)
    few = many[:70]  # not a whole number of tiles or warps
    for options in METRICS:
        gpuclust.pairwise_distances(few, device="cuda", **options)
        gpuclust.closest_pair(few, device="cuda", **options)
    angles = few[:, :2] / 4
    gpuclust.pairwise_distances(angles, metric="haversine", device="cuda")
    gpuclust.closest_pair(angles, "haversine", device="cuda")
    for method in METHODS:
        gpuclust.linkage(few, method, device="cuda")
        gpuclust.linkage(pdist(few).astype(np.float32), method, device="cuda")
    for method in ("ward", "average"):  # small inputs skip the rounds
        gpuclust.linkage(many, method, device="cuda")
    gpuclust.linkage(many[:400], "average", "cosine", device="cuda")
    gpuclust.closest_pair(np.tile(few, 23), device="cuda")  # wide enough for float16
    gpuclust.linkage(many[:500], "average", max_memory=200_000, device="cuda")
