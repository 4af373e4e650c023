"""Searches of rows that are read a few at a time: exact, or with the promised recall."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from gpuclust import neighbors_graph
from gpuclust.kernels.cpu import byte_neighbours, byte_probes
from tests.embedding.tables import quantised, sheet, topics
from tests.searches.tables import STRAINING
from tests.spectral.oracle import neighbours


def lists_of(graph):
    return graph.indices.reshape(graph.shape[0], -1), graph.data.reshape(graph.shape[0], -1)


def near_copies():
    """Closer to each other than 8 bits can tell."""
    rng = np.random.default_rng(0)
    return (np.repeat(sheet(50), 30, axis=0) + rng.normal(0, 1e-3, (1500, 32))).astype("float32")


@pytest.mark.parametrize("table", STRAINING)
def test_probing_every_cell_gives_the_bits_of_the_exact_search(approximating, monkeypatch, table):
    monkeypatch.setattr(byte_probes, "_CANDIDATES", 300)  # so that they are measured in rounds
    monkeypatch.setattr(byte_probes, "_MEASURED_CELLS", 67 * 20)
    X = STRAINING[table](67).astype("float32")
    steps = []
    found = byte_probes.among(X.__getitem__, len(X), 7, True, steps.append)
    assert sum(steps) == len(X)
    assert_array_equal(found, byte_neighbours.among(X, 7, steps.append))


@pytest.mark.parametrize(
    ("X", "metric", "skips"),
    [
        pytest.param(sheet(1500), "cosine", True, id="sheet"),
        pytest.param(sheet(1500) * 1e-20, "euclidean", True, id="tiny units"),
        pytest.param(sheet(1500) + 1e3, "euclidean", True, id="far from the origin"),
        pytest.param(quantised(sheet(1500)), "cosine", True, id="int8"),
        pytest.param(sheet(1500).astype("float16"), "euclidean", True, id="float16"),
        pytest.param(sheet(1500, 32, 32), "cosine", True, id="noise"),
        pytest.param(topics([1000, 400, 90, 5, 5])[0], "cosine", False, id="topics"),
        pytest.param(near_copies(), "euclidean", False, id="near copies"),
        pytest.param(np.tile(sheet(3), (300, 1)), "cosine", False, id="three distinct rows"),
    ],
)
def test_recall_and_true_distances(approximating, X, metric, skips):
    indices, values = lists_of(neighbors_graph(X, 10, metric, exact=False, device="cpu"))
    distances = cdist(X, X, metric)
    true = np.take_along_axis(distances, indices, axis=1)
    assert_allclose(values, true, rtol=1e-4, atol=1e-12 * (metric == "cosine"))
    assert (np.diff(values) >= 0).all()
    assert (np.diff(np.sort(np.column_stack([indices, np.arange(len(X))]))) > 0).all()
    recall = np.mean(true <= neighbours(distances, 10)[1][:, -1:] * (1 + 1e-5))
    assert recall >= 0.95
    assert recall < 1 or not skips


def test_threads_do_not_show(approximating, monkeypatch):
    monkeypatch.setattr("gpuclust.kernels.cpu.threads._WORK_PER_THREAD", 1)
    results = []
    for threads in "1", "2":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        results.append(lists_of(neighbors_graph(sheet(900), 5, exact=False, device="cpu")))
    assert_array_equal(*results)


@pytest.mark.parametrize(
    ("X", "options"),
    [
        (sheet(300), {}),
        (sheet(600, 9), {}),
        (sheet(600), {"metric": "cityblock"}),
        (sheet(600), {"metric_params": {"w": np.arange(32.0)}}),
        (csr_array(sheet(600)), {}),
    ],
    ids=["few rows", "few columns", "another metric", "weights", "sparse"],
)
def test_other_graphs_stay_exact(approximating, X, options):
    found = neighbors_graph(X, 5, exact=False, device="cpu", **options)
    expected = neighbors_graph(X, 5, device="cpu", **options)
    assert_array_equal(found.indices, expected.indices)
    assert_allclose(found.data, expected.data, rtol=1e-6)


@pytest.mark.parametrize("d", [3, 20])
def test_narrow_rows_are_searched_in_parts(backend, monkeypatch, d):
    monkeypatch.setattr("gpuclust.distances.lazy._WIDENED_CELLS", 0)
    monkeypatch.setattr("gpuclust.ops.portable.neighbours._PARTS", 3)
    X = np.random.default_rng(0).integers(-1, 2, (20, d), np.int8)  # with many ties
    graph = neighbors_graph(backend.asarray(X), 9, exact=False, device=backend.device)
    indices, values = neighbours(cdist(X, X), 9)
    assert_array_equal(lists_of(graph)[0], indices)
    assert_allclose(lists_of(graph)[1], values)


def test_exact_must_be_a_flag():
    with pytest.raises(ValueError, match="exact must be True or False, not 'no'"):
        neighbors_graph(sheet(9), 2, exact="no")
