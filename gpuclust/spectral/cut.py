"""The normalised cut (Shi and Malik, 2000), from distances or from a graph."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gpuclust.distances.space import Space
from gpuclust.ops.host import one_blas_thread
from gpuclust.ops.portable import Ops
from gpuclust.progress import Advance
from gpuclust.spectral import graphs, labels
from gpuclust.spectral.embedding import components_by_size, spectrum, without_negligible_edges
from gpuclust.spectral.kernels import AffinityKernel
from gpuclust.spectral.suggestion import by_bottlenecks, eigengap, may_be_more


class CutOptions(NamedTuple):
    k: int | None  # None for the suggestion
    eigenvalues: int  # how many to compute: more than k
    affinity: str  # "nearest_neighbors", "rbf", or "precomputed" for all others
    n_neighbors: int | None  # None to suit the dimension
    gamma: float | None
    assign_labels: str
    n_init: int
    planar: bool  # the rows have at most two columns
    n_components: int | None = None  # eigenvectors in the embedding; None for k
    kernel: AffinityKernel | None = None

    def most_neighbours(self, n: int) -> int:
        """How many to search for, before the dimension is known."""
        few = self.affinity == "rbf" or self.planar
        default = graphs.FEW_NEIGHBOURS if few else graphs.many_neighbours(n)
        return min(self.n_neighbors or default, n - 1)


class Graph(NamedTuple):
    """Equal rows are one vertex, whose edges count once for each pair of rows."""

    weights: csr_array
    vertices: np.ndarray  # of each row
    space: Space | None = None  # of the vertices
    gamma: float | None = None
    high_dimensional: bool = False  # judged of a graph of neighbours only

    def between_rows(self) -> csr_array:
        """With each vertex at its first row."""
        n = len(self.vertices)
        weights = self.weights
        if weights.shape[0] == n:
            return weights
        firsts = np.unique(self.vertices, return_index=True)[1]
        lengths = np.zeros(n + 1, int)
        lengths[firsts + 1] = np.diff(weights.indptr)
        return csr_array((weights.data, firsts[weights.indices], np.cumsum(lengths)), (n, n))


class Cut(NamedTuple):
    labels: np.ndarray
    embedding: np.ndarray  # (n, k), or (n, n_components)
    eigenvalues: np.ndarray
    suggestion: int
    components: int
    crowded: bool  # more eigenvalues may show more clusters
    distinct: int  # rows


def graph_of(space: Space, options: CutOptions, advance: Advance) -> Graph:
    """Advances n steps, and n more for an RBF kernel."""
    distinct, vertices, counts = np.unique(
        space.originals(), return_inverse=True, return_counts=True
    )
    passes = 1 + (options.affinity == "rbf")
    repeats = space.n - len(distinct)
    advance(passes * repeats)
    if len(distinct) == 1:
        advance(passes)
        return Graph(csr_array((1, 1)), vertices)
    space = space.take(distinct) if repeats else space
    near = graphs.mostly_known(space.neighbours(options.most_neighbours(space.n), advance))
    gamma = options.gamma
    high_dimensional = False
    if options.affinity == "rbf":
        bandwidth = 1 / math.sqrt(gamma) / space.unit if gamma else graphs.rbf_bandwidth(near)
        weights = graphs.rbf_graph(space, near, bandwidth, advance)
        gamma = gamma or 1 / (bandwidth * space.unit) / (bandwidth * space.unit)
    else:
        high_dimensional = not options.planar and graphs.is_high_dimensional(near)
        if options.n_neighbors:
            weights = graphs.neighbour_graph(near, graphs.STEEP)
        elif high_dimensional:
            weights = graphs.neighbour_graph(near, graphs.GENTLE)
        else:
            weights = graphs.neighbour_graph(graphs.nearest_few(near), graphs.STEEP)
    if repeats:
        weights = graphs.rescaled(weights, counts)
    return Graph(weights, vertices, space, gamma, high_dimensional)


def normalised_cut(graph: Graph, options: CutOptions, rng: np.random.Generator, ops: Ops) -> Cut:
    """There are fewer than k clusters if there are fewer vertices."""
    counts = np.bincount(graph.vertices)
    weights = without_negligible_edges(graph.weights)
    components = components_by_size(weights, counts)
    found = int(components.max()) + 1
    # The bits then do not depend on the threads, and NumPy's BLAS does not contend with SciPy's.
    with one_blas_thread():
        count = min(options.eigenvalues, len(counts))
        used = max(options.k or count - 1, options.n_components or 0)
        values, vectors = spectrum(weights, components, count, used, rng, ops)
        suggestion = gap = eigengap(values, found)
        crowded = False
        if graph.high_dimensional and not options.n_neighbors:
            suggestion = by_bottlenecks(weights, values, vectors, gap)
            crowded = may_be_more(values, gap, suggestion)
    k = min(options.k or min(suggestion, options.eigenvalues - 1), len(counts))
    embedding = np.ascontiguousarray(vectors[:, : options.n_components or k])
    if found >= k:
        clusters = labels.by_components(components, k, weights, graph.space)
    elif options.assign_labels == "cluster_qr":
        clusters = labels.by_pivots(embedding)
    elif options.assign_labels == "discretize":
        clusters = labels.by_rotation(embedding, counts)
    else:
        # With two clusters, or a gap after the k-th eigenvalue, no crowd forms near the origin.
        crowds = options.assign_labels == "auto" and graph.high_dimensional and k > 2 and k != gap
        points = labels.unit_rows(embedding) if crowds else embedding
        clusters = labels.by_kmeans(points, k, counts, options.n_init, rng, ops)
    rows = graph.vertices
    clusters = labels.by_first_rows(clusters)
    return Cut(clusters[rows], embedding[rows], values, suggestion, found, crowded, len(counts))
