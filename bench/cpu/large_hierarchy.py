"""Average and complete linkage when the matrix does not fit, beside our own Ward's linkage."""

from collections.abc import Iterator

from bench.measure import Row, beside
from bench.trees import Job, alone, beside_peers

_LIMIT = 1.5e9  # of 40 GB, for 100,000 rows


def rows(quick: bool) -> Iterator[Row]:
    """The smaller job gets the same share of its matrix, so fastcluster checks the same route."""
    n, limit = (600, 5e4) if quick else (20_000, _LIMIT / 25)
    for kind in ("blobs", "uniform")[: 1 if quick else 2]:
        ward, _ = alone(Job("ward", kind, 5 * n, 16), 1)
        yield ward
        for method in ("average", "complete"):
            if kind == "blobs":
                yield beside_peers(Job(method, kind, n, 16, limit), 1)
            large, _ = alone(Job(method, kind, 5 * n, 16, 25 * limit), 1)
            yield beside(large, "our ward", ward["seconds"])
