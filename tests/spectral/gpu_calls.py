"""Calls that launch the kernel of spectral clustering."""

from gpuclust.spectral.estimator import SpectralClustering
from tests.hard_inputs import blobs


def make_calls():
    SpectralClustering(4, n_init=1, random_state=0, device="cuda").fit(blobs(70).astype("float32"))
