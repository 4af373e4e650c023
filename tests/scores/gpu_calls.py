"""Calls that launch the kernels of the silhouette."""

import numpy as np
from scipy.spatial.distance import cdist

from gpuclust.metrics import silhouette_score, within_cluster_score
from tests.hard_inputs import blobs
from tests.hierarchy.gpu_calls import METRICS


def make_calls():
    X = blobs(70).astype("float32")
    labels = np.arange(70) % 3
    within_cluster_score(X, labels, device="cuda")
    for options in METRICS:
        silhouette_score(X, labels, device="cuda", **options)
    silhouette_score(X[:, :2] / 32, labels, metric="haversine", device="cuda")
    silhouette_score(cdist(X, X).astype("float32"), labels, metric="precomputed", device="cuda")
