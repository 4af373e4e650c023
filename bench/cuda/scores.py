"""The silhouette of data that is already on the GPU. Every time includes the final wait."""

from collections.abc import Iterator
from typing import Any

from bench.measure import median_seconds
from bench.workloads import table
from gpuclust import KMeans
from gpuclust.metrics import silhouette_score
from gpuclust.ops import gpu


def rows(quick: bool) -> Iterator[dict[str, Any]]:
    device = gpu.open_gpu()
    with device.activate():
        for n in (300,) if quick else (20_000, 1_000_000):
            yield _silhouette(device, n)


def _silhouette(device: gpu.Gpu, n: int) -> dict[str, Any]:
    X = table("blobs", n, 16, "float32")
    labels = KMeans(20, max_iter=5, random_state=0, device="cpu").fit(X).labels_
    on_device = device.upload(X)
    # The CPU checks a sample of the rows; this also compiles the kernels.
    found, expected = (
        silhouette_score(data, labels, sample_size=1000, random_state=0, device=where)
        for data, where in ((on_device, "cuda"), (X, "cpu"))
    )
    seconds, _ = median_seconds(lambda: silhouette_score(on_device, labels), 3)
    return {
        "work": f"silhouette, {n:,} x 16 float32",
        "seconds": seconds,
        "G pairs/s": n * n / seconds / 1e9,
        "agrees": abs(found - expected) < 1e-5,
    }
