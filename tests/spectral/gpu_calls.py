"""Calls that launch the kernels of spectral clustering."""

from scipy.spatial.distance import cdist

from gpuclust.spectral.estimator import SpectralClustering
from tests.hard_inputs import blobs


def make_calls():
    X = blobs(70).astype("float32")
    for given, metric in (X, "euclidean"), (cdist(X, X).astype("float32"), "precomputed"):
        SpectralClustering(4, metric=metric, n_init=1, random_state=0, device="cuda").fit(given)
