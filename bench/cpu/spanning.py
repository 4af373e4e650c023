"""Single linkage of 2 to 16 columns beside quitefastmst's spanning tree."""

from collections.abc import Iterator

from bench.measure import Row
from bench.trees import Job, beside_peers


def rows(quick: bool) -> Iterator[Row]:
    n, widths = (1000, [2]) if quick else (100_000, [2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16])
    for d in widths:
        yield beside_peers(Job("single", "blobs", n, d), 1 if quick else 3)
