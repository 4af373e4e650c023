"""Average and complete linkage when the matrix does not fit, beside fastcluster where it does."""

from collections.abc import Iterator
from typing import Any

from bench.trees import Job, alone, beside_peers

_LIMIT = 1.5e9  # of 40 GB, for 100,000 rows


def rows(quick: bool) -> Iterator[dict[str, Any]]:
    """The smaller job gets the same share of its matrix, so it checks the same route."""
    n, limit = (600, 5e4) if quick else (20_000, _LIMIT / 25)
    for method in ("average", "complete"):
        small = beside_peers(Job(method, "blobs", n, 16, limit), 1)
        yield small
        large, _ = alone(Job(method, "blobs", 5 * n, 16, 25 * limit), 1)
        yield large | {"target": f"2000 MB, {25 * small['peer seconds']:.0f} s"}
