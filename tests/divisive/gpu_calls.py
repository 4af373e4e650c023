"""Calls that launch the kernels of divisive hierarchies."""

from gpuclust.hierarchy.divisive import DivisiveClustering
from tests.hard_inputs import blobs


def make_calls():
    for method in ("diana", "bisecting"):
        model = DivisiveClustering(3, method=method, random_state=0, device="cuda")
        model.fit(blobs(40).astype("float32"))
