"""Calls that launch the kernels of EM."""

from gpuclust import GaussianMixture, MultinomialMixture
from tests.hard_inputs import blobs


def make_calls():
    X = blobs(300, k=2).astype("float32")
    for kind in ("full", "diag"):
        GaussianMixture(2, covariance_type=kind, tol=1e-3, random_state=0, device="cuda").fit(X)
    MultinomialMixture(2, n_init=2, tol=1e-3, random_state=0, device="cuda").fit(abs(X).round())
