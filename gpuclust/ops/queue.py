"""The lazy queue on the host, a wait for each search. It is the specification of the kernels'."""

from collections.abc import Callable

import numpy as np

from gpuclust.ops.records import GONE, Merges, Queue


def merge_closest(
    queue: Queue, count: int, row: Callable[[int], np.ndarray], merge: Callable[[Merges], None]
) -> Merges:
    """Merge the closest pair `count` times. `row` goes from one slot to all of `queue.live`."""
    live, ages, neighbours, bounds, clock = queue
    done: list[Merges] = []
    while len(done) < count:
        i = int(np.argmin(bounds))
        j = neighbours[i]
        if j != i and ages[j] <= ages[i]:
            pair = [min(i, j), max(i, j)]
            done.append(Merges(live[pair[:1]], live[pair[1:]], bounds[[i]]))
            merge(done[-1])
            ages[pair] = (clock + len(done), GONE)
            bounds[pair] = (-1, np.inf)
            neighbours[pair] = pair
        else:
            values = np.where(ages <= ages[i], row(int(live[i])), np.inf)
            values[i] = np.inf
            bounds[i] = values.min()
            neighbours[i] = np.argmin(values) if bounds[i] < np.inf else i
    return Merges.concatenate(done)
