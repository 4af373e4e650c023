"""Calls that launch the searches with core distances and with a limit."""

from gpuclust import DBSCAN, HDBSCAN
from tests.density.oracle import in_noise


def make_calls():
    X = in_noise(90).astype("float32")
    for model in HDBSCAN(device="cuda"), DBSCAN(1, device="cuda"):
        model.fit(X).predict(X[:5])
