"""The condensed tree of a hierarchy, in which small clusters are rows that fall out of large ones.

Merges of one height count as a single merge of many parts, so the order of the rows, which decides
how ties were broken, leaves no trace.
"""

from typing import NamedTuple

import numpy as np

from gpuclust.kernels.cpu.jit import kernel

ATTACHED = -1.0  # the level of a node that has not fallen out


class NodeStates(NamedTuple):
    """For the n rows, and then the n - 1 merges."""

    clusters: np.ndarray  # the cluster that it is in, or falls out of
    levels: np.ndarray  # the height at which it falls out
    large_parts: np.ndarray  # of a merge, together with those of its height


class ClusterTable(NamedTuple):
    """Cluster 0 is the root, and a parent comes before its children."""

    parents: np.ndarray
    sizes: np.ndarray
    births: np.ndarray  # the height below which it is apart from its siblings
    deaths: np.ndarray  # the height at which it splits, or its last rows fall out
    stabilities: np.ndarray  # the sum over its rows of 1 / (where they leave) - 1 / birth


@kernel
def condense(tree: np.ndarray, least_size: int, nodes: NodeStates, table: ClusterTable) -> int:
    """From a linkage matrix whose heights ascend. Returns the number of clusters.

    The arrays start as zeros, but for `nodes.levels` as ATTACHED, and the root's entries.
    """
    n = len(tree) + 1
    clusters, levels, large_parts = nodes
    for step in range(n - 1):
        for side in range(2):
            child = int(tree[step, side])
            if child >= n and tree[child - n, 2] == tree[step, 2]:
                large_parts[n + step] += large_parts[child]
            elif child >= n:
                large_parts[n + step] += tree[child - n, 3] >= least_size

    count = 1
    for step in range(n - 2, -1, -1):
        node = n + step
        height = tree[step, 2]
        cluster = clusters[node]
        if levels[node] == ATTACHED and height < table.deaths[cluster]:
            table.stabilities[cluster] += tree[step, 3] * (1 / height - 1 / table.deaths[cluster])
            table.deaths[cluster] = height
        for side in range(2):
            child = int(tree[step, side])
            clusters[child] = cluster
            if levels[node] != ATTACHED:
                levels[child] = levels[node]
            elif child >= n and tree[child - n, 2] == height:
                large_parts[child] = large_parts[node]
            elif child < n or tree[child - n, 3] < least_size:
                levels[child] = height
            elif large_parts[node] > 1:
                table.parents[count] = cluster
                table.sizes[count] = tree[child - n, 3]
                table.births[count] = table.deaths[count] = height
                clusters[child] = count
                count += 1
    return count
