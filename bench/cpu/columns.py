"""Linkage of 2 columns, where a spatial index pays."""

from collections.abc import Iterator

from bench.measure import Row
from bench.trees import Job, alone, beside_peers


def rows(quick: bool) -> Iterator[Row]:
    n, repeats = (10_000, 1) if quick else (1_000_000, 3)
    for kind in ("blobs", "uniform"):
        yield beside_peers(Job("single", kind, n, 2), repeats)
    yield alone(Job("ward", "blobs", n, 2), 1)[0]
    yield beside_peers(Job("ward", "uniform", max(n // 50, 2000), 2), repeats)
