"""Linkage of 16 columns beside fastcluster, and Ward's linkage of one."""

from collections.abc import Iterator

from bench.measure import Row
from bench.trees import Job, alone, beside_peers

_METHODS = ("ward", "average", "complete", "single", "centroid")
_OTHER_DATA = (("ward", "uniform"), ("average", "uniform"), ("average", "chain"))


def rows(quick: bool) -> Iterator[Row]:
    n, repeats = (1000, 1) if quick else (20_000, 3)
    for method, kind in (*((method, "blobs") for method in _METHODS), *_OTHER_DATA):
        yield beside_peers(Job(method, kind, n, 16), repeats)
    yield alone(Job("ward", "equal", n, 16), repeats)[0]
    for count in (n, 10 * n):  # ten times the rows should take about twelve times as long
        yield alone(Job("ward", "squares", count, 1), repeats)[0]
