"""Calls that launch the kernels of Lloyd's algorithm."""

from gpuclust import KMeans, KPrototypes
from tests.hard_inputs import blobs


def make_calls():
    X = blobs(300).astype("float32")
    KMeans(3, random_state=0, device="cuda").fit(X)
    wide = blobs(140, 64).astype("float32")
    KMeans(40, init=wide[:40], max_iter=1, device="cuda").fit(wide).transform(wide)
    KPrototypes(3, categorical=[0], n_init=1, random_state=0, device="cuda").fit(X.round())
