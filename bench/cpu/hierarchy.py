"""Linkage of 16 columns beside fastcluster."""

from collections.abc import Iterator

from bench.measure import Row
from bench.trees import Job, alone, beside_peers

_TARGETS = {"ward": "6x", "average": "6x", "complete": "6x", "single": "2x", "centroid": "1x"}
_OTHER_DATA = (("ward", "uniform"), ("average", "uniform"), ("average", "chain"))


def rows(quick: bool) -> Iterator[Row]:
    n, repeats = (1000, 1) if quick else (20_000, 3)
    blobs = {}
    for method, target in _TARGETS.items():
        blobs[method] = beside_peers(Job(method, "blobs", n, 16), repeats)
        yield blobs[method] | {"target": target}
    for method, kind in _OTHER_DATA:
        yield beside_peers(Job(method, kind, n, 16), repeats)

    for count in (n, 10 * n):  # ten times the rows should take about twelve times as long
        yield alone(Job("ward", "squares", count, 1), repeats)[0]

    equal = alone(Job("ward", "equal", n, 16), repeats)[0]
    yield equal | {"target": f"{3 * blobs['ward']['seconds']:.2f} s"}
    yield alone(Job("ward", "blobs", 5 * n, 16), 1)[0] | {"target": "600 MB"}
