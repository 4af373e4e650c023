"""Linkage of 2 columns, where a spatial index pays, and of 384, as embeddings have."""

from collections.abc import Iterator

from bench.measure import Row
from bench.trees import Job, alone, beside_peers


def rows(quick: bool) -> Iterator[Row]:
    n, repeats = (10_000, 1) if quick else (1_000_000, 3)
    single = beside_peers(Job("single", "blobs", n, 2), repeats)
    yield single | {"target": "1x"}
    yield beside_peers(Job("single", "uniform", n, 2), repeats)
    target = f"{15 * single['peer seconds']:.0f} s, 1,000 MB"
    yield alone(Job("ward", "blobs", n, 2), 1)[0] | {"target": target}
    yield beside_peers(Job("ward", "uniform", max(n // 50, 2000), 2), repeats)
    for method, metric in ("ward", "euclidean"), ("average", "cosine"):
        job = Job(method, "blobs", max(n // 50, 500), 384, metric=metric, dtype="float32")
        yield beside_peers(job, 1) | {"target": "10x"}
    yield beside_peers(Job("ward", "uniform", max(n // 50, 500), 384, dtype="float32"), 1)
