"""The number of clusters that a graph suggests."""

import numpy as np
from scipy.sparse import csr_array

from gpuclust.spectral.labels import by_pivots

_GAP_FLOOR = 0.08  # of the eigenvalues' mean spacing, so that ratios of tiny ones count for little
_LEAST_RISE = 2.5  # clouds with no clusters stay below it, unless they are long and thin
_BOTTLENECK = 0.6  # of an eigenvalue's root. Cuts through clouds, sheets and curves cost about 0.7.
_WELL_CONNECTED = 0.05  # an eigenvalue above which a cluster needs no second look


def eigengap(values: np.ndarray, components: int) -> int:
    """The k at which eigenvalue k + 1 is the greatest multiple of eigenvalue k."""
    if components >= len(values) or not values[-1]:
        return components
    raised = values + _GAP_FLOOR * values[-1] / len(values)
    rises = raised[1:] / raised[:-1]
    rises[0] = min(rises[0], _LEAST_RISE)  # the first eigenvalue is 0 whatever the graph
    return int(np.argmax(rises)) + 1


def by_bottlenecks(graph: csr_array, values: np.ndarray, vectors: np.ndarray, least: int) -> int:
    """Raise the eigengap's k where clusters are many or nested, and so leave no gap.

    A further cluster adds between its eigenvalue and about that value's root to the normalised cut
    (Cheeger's inequality): the first at a bottleneck, the second where the graph is featureless.
    So each is allowed a share of the root, and the k whose cut saves the most is taken.
    """
    if least >= len(values) - 1 or (least > 2 and values[least] > _WELL_CONNECTED):
        return least
    allowances = _BOTTLENECK * np.cumsum(np.sqrt(values))
    floors = np.cumsum(values)  # no cut into as many clusters is less (Ky Fan)

    def saving(k: int) -> float:
        return allowances[k - 1] - cut_value(graph, by_pivots(vectors[:, :k]), k)

    best = least
    most_saved = saving(least)
    k = len(values) - 1
    while k > least:
        if allowances[k - 1] - floors[k - 1] > most_saved and (saved := saving(k)) > most_saved:
            best = k
            most_saved = saved
        k -= max(1, (k - 1) // 10)  # every k up to 20
    return best


def may_be_more(values: np.ndarray, gap: int, suggestion: int) -> bool:
    """Whether clusters may lie beyond these eigenvalues."""
    if suggestion >= len(values) - 1:
        return True
    return suggestion > gap and bool(values[-1] < _WELL_CONNECTED)


def cut_value(graph: csr_array, clusters: np.ndarray, k: int) -> float:
    """The sum over k clusters of the share of their edges' weight that leaves them; 1 if empty."""
    tails = np.repeat(clusters, np.diff(graph.indptr))
    volumes = np.bincount(tails, graph.data, k)
    within = np.bincount(tails, graph.data * (tails == clusters[graph.indices]), k)
    return float(k - np.sum(within[volumes > 0] / volumes[volumes > 0]))
