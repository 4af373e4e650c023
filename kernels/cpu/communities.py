"""Communities of a graph: moves of single nodes between them, and merges of whole ones."""

from typing import NamedTuple

import numpy as np

from gpuclust.kernels.cpu.jit import inlined, kernel

_LEAST_GAIN = 1e-9  # of a node's volume, so that rounding cannot move it to and fro


class Moves(NamedTuple):
    """Room for n nodes and as many communities."""

    queue: np.ndarray  # (n,) a ring, which starts with every node
    queued: np.ndarray  # (n,) all True
    totals: np.ndarray  # (n,) the volume of each community
    links: np.ndarray  # (n,) zeros; from one node to each community
    linked: np.ndarray  # (n + 1,) the communities that it has links to


@kernel
def move_nodes(
    starts: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    volumes: np.ndarray,
    penalty: float,
    labels: np.ndarray,
    moves: Moves,
) -> None:
    """Move nodes to neighbouring communities until none of those in the queue gains by it.

    This is Leiden's fast local moving, on a CSR graph with positive weights. A community is worth
    the node's links to it, less `penalty` times both of their volumes.
    """
    queue, queued, totals, links, linked = moves
    n = len(labels)
    head = 0
    waiting = n
    while waiting:
        node = queue[head]
        head = head + 1 if head + 1 < n else 0
        waiting -= 1
        queued[node] = False

        count = 0
        for edge in range(starts[node], starts[node + 1]):
            if targets[edge] != node:
                community = labels[targets[edge]]
                linked[count] = community
                count += links[community] == 0
                links[community] += weights[edge]

        own = best = labels[node]
        volume = volumes[node]
        totals[own] -= volume
        most = links[own] - penalty * volume * totals[own] + _LEAST_GAIN * volume
        for community in linked[:count]:
            worth = links[community] - penalty * volume * totals[community]
            links[community] = 0
            if worth > most:
                most = worth
                best = community
        totals[best] += volume
        if best == own:
            continue

        labels[node] = best
        for other in targets[starts[node] : starts[node + 1]]:
            if not queued[other] and labels[other] != best:
                queue[(head + waiting) % n] = other
                queued[other] = True
                waiting += 1


class Groups(NamedTuple):
    """m groups of rows. Merging overwrites all of it."""

    densities: np.ndarray  # (m, m) links over the product of the volumes; positive
    costs: np.ndarray  # (m, m) Ward's: by how much a merge would raise the sum of squares
    volumes: np.ndarray  # (m,)
    sizes: np.ndarray  # (m,) 0 once merged into another


@inlined
def _find_partner(groups: Groups, i: int, partners: np.ndarray, ratios: np.ndarray) -> None:
    ratios[i] = np.inf
    for j in range(len(partners)):
        ratio = groups.costs[i, j] / groups.densities[i, j]
        if groups.sizes[j] and j != i and (ratio < ratios[i] or ratios[i] == np.inf):
            ratios[i] = ratio
            partners[i] = j


@kernel
def merge_groups(groups: Groups, partners: np.ndarray, ratios: np.ndarray, out: np.ndarray) -> None:
    """Merge the pair with the least cost for its density, again and again.

    Each row of `out` gets the slot that keeps the union, and the one that is dropped. `partners`
    and `ratios` start as -1. A group whose partner has changed keeps its ratio as a lower bound,
    and looks again only when that is the least.
    """
    densities, costs, volumes, sizes = groups
    done = 0
    while done < len(out):
        keep = -1
        for i in range(len(sizes)):
            if sizes[i] and (keep < 0 or ratios[i] < ratios[keep]):
                keep = i
        drop = partners[keep]
        if drop >= 0:
            share = volumes[drop] / (volumes[keep] + volumes[drop])
            for j in range(len(sizes)):
                if partners[j] == keep or partners[j] == drop:
                    partners[j] = -1
                if sizes[j] and j != keep and j != drop:
                    density = (1 - share) * densities[keep, j] + share * densities[drop, j]
                    cost = (sizes[keep] + sizes[j]) * costs[keep, j]
                    cost += (sizes[drop] + sizes[j]) * costs[drop, j] - sizes[j] * costs[keep, drop]
                    cost = max(cost, 0.0) / (sizes[keep] + sizes[drop] + sizes[j])
                    densities[keep, j] = densities[j, keep] = density
                    costs[keep, j] = costs[j, keep] = cost
            volumes[keep] += volumes[drop]
            sizes[keep] += sizes[drop]
            sizes[drop] = 0
            out[done, 0] = keep
            out[done, 1] = drop
            done += 1
        _find_partner(groups, keep, partners, ratios)
