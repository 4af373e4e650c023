"""Calls that launch the kernel of the silhouette."""

import numpy as np

from gpuclust.metrics import silhouette_score
from tests.hard_inputs import blobs


def make_calls():
    silhouette_score(blobs(70).astype("float32"), np.arange(70) % 3, device="cuda")
