"""Calls that launch the kernels of k-medoids."""

from gpuclust import KMedoids
from tests.hard_inputs import blobs


def make_calls():
    KMedoids(3, random_state=0, device="cuda").fit(blobs(70).astype("float32"))
