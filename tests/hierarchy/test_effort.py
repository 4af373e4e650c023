"""Work, waits and memory are counted, not timed."""

import tracemalloc
from collections import Counter

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from gpuclust import closest_pair, linkage
from gpuclust.ops.cpu.agglomeration import CpuAgglomeration
from gpuclust.ops.cpu.neighbours import CpuSearch
from gpuclust.ops.portable import Ops
from tests import hard_inputs
from tests.hard_inputs import blobs
from tests.hierarchy.oracle import METHODS

AWKWARD = {
    "blobs": blobs,
    "chain": hard_inputs.chain,
    "equal": lambda n: np.ones((n, 2)),
    "few values": lambda n: np.random.default_rng(0).integers(0, 2, (n, 3)).astype(float),
    "star": hard_inputs.star,
}


@pytest.fixture
def searches(monkeypatch):
    """Counts the batched searches on the CPU, and the rows that they are asked about."""
    counts = Counter()
    nearest, merge_rows = CpuSearch.nearest, CpuAgglomeration.merge_rows

    def counted_nearest(self, points, rows, *rest, **cores):
        counts.update(rounds=1, rows=len(rows))
        return nearest(self, points, rows, *rest, **cores)

    def counted_sweep(self, matrix, merges, rows, live):
        counts.update(rounds=1, rows=len(rows))
        return merge_rows(self, matrix, merges, rows, live)

    monkeypatch.setattr(CpuSearch, "nearest", counted_nearest)
    monkeypatch.setattr(CpuAgglomeration, "merge_rows", counted_sweep)
    return counts


@pytest.mark.parametrize("method", ["single", "complete", "average", "ward"])
@pytest.mark.parametrize("shape", AWKWARD)
def test_rounds_are_few_and_search_a_linear_number_of_rows(searches, shape, method):
    n = 600 if shape == "star" else 3000
    linkage(AWKWARD[shape](n), method)
    assert 1 <= searches["rounds"] <= 40
    assert searches["rows"] <= 8 * n


def test_rounds_make_most_of_the_merges(monkeypatch):
    singly, merge = [], CpuAgglomeration.merge_closest_centroids
    monkeypatch.setattr(
        CpuAgglomeration,
        "merge_closest_centroids",
        lambda *args: singly.append(args[-1]) or merge(*args),
    )
    linkage(blobs(3000), "ward")
    assert 0 < sum(singly) < 300


def test_short_calls_for_the_sake_of_ctrl_c_give_the_same_tree(monkeypatch):
    X = blobs(700)
    expected = linkage(X, "centroid")
    monkeypatch.setattr("gpuclust.ops.cpu.agglomeration._CELLS_PER_CALL", 10_000)
    assert np.array_equal(linkage(X, "centroid"), expected)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", AWKWARD)
def test_single_merges_search_each_row_at_most_log_n_times(monkeypatch, shape, method):
    """On the portable queue, which is the specification of the kernels and waits once a search."""
    n, waits, download = 200, [], Ops.download
    monkeypatch.setattr("gpuclust.ops.choice.in_host_memory", lambda array: False)
    monkeypatch.setattr(Ops, "download", lambda *args: waits.append(1) or download(*args))
    linkage(pdist(AWKWARD[shape](n)), method)
    assert n / 2 < len(waits) < n * np.log2(n)


@pytest.mark.parametrize("method", ["single", "average", "centroid", "ward"])
def test_a_gpu_fit_waits_once_a_round_and_leaves_the_data_there(emulated, method):
    X = blobs(400, 60)
    linkage(emulated.asarray(X), method, device="cuda")
    gpu = emulated.gpu
    waiting = ("nearest_filtered", "row_min", "merge_closest_centroids", "merge_closest_rows")
    searches = sum(count for (name, _), count in gpu.launches.items() if name in waiting)
    assert gpu.waits == searches + 2  # the check of the input, and the sample for the sketches
    assert searches <= 12
    assert sum(gpu.launches.values()) <= 4 * searches + 2
    assert gpu.downloaded_bytes < X.nbytes / 4


def peak_bytes(compute):
    tracemalloc.start()
    try:
        compute()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("method", ["single", "centroid", "median", "ward"])
def test_memory_is_linear(method):
    X = blobs(6000, 4)
    linkage(X[:300], method)  # compiles
    assert peak_bytes(lambda: linkage(X, method)) < 600 * len(X)


def test_closest_pair_holds_no_matrix():
    X = blobs(6000, 4)
    closest_pair(X[:300], "manhattan")
    assert peak_bytes(lambda: closest_pair(X, "manhattan")) < 300 * len(X)


def test_a_matrix_that_cannot_fit_is_refused_before_it_is_allocated():
    n = 2_000_000
    distances = np.broadcast_to(1.0, n * (n - 1) // 2)

    def refused():
        with pytest.raises(MemoryError, match=r"2,000,000 rows needs \d+\.0 TB.*the observations"):
            linkage(distances, "average", device="cpu")

    assert peak_bytes(refused) < 1e6


def test_max_memory():
    X = blobs(1000)
    with pytest.raises(MemoryError, match=r"needs 4\.\d MB, but max_memory is 1\.0 MB"):
        linkage(pdist(X), "average", max_memory=1e6)
    np.testing.assert_array_equal(linkage(X, "ward", max_memory=1e6), linkage(X, "ward"))
    with pytest.raises(MemoryError, match="optimal ordering"):
        linkage(X, "ward", optimal_ordering=True, max_memory=1e6)


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr("gpuclust.ops.host._CGROUP", tmp_path)
    (tmp_path / "memory.max").write_text("max\n")
    assert len(linkage(blobs(500), "average")) == 499
    (tmp_path / "memory.max").write_text("1000\n")
    with pytest.raises(MemoryError, match="is free"):
        linkage(blobs(500), "average")
    assert len(linkage(blobs(10), "average")) == 9  # a trifle, for which nothing is asked
