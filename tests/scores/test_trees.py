"""The scores of hierarchies against SciPy and R."""

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import pdist, squareform

from gpuclust.metrics import (
    agglomerative_coefficient,
    cophenetic_correlation,
    divisive_coefficient,
)
from gpuclust.ops.cpu import CpuOps
from tests.hard_inputs import blobs, chain, timestamps

# as.hclust(diana(agriculture)), by R's cluster 2.1.4, with clusters numbered as in SciPy.
DIANA = [
    [0, 9, 1.64924225024706, 2], [1, 8, 2.22036033111745, 2], [12, 2, 2.43515913237718, 3],
    [5, 7, 2.77308492477241, 2], [4, 6, 3.14006369362152, 2], [14, 11, 4.85077313425396, 4],
    [3, 10, 5.16236379965612, 2], [17, 15, 6.72309452558865, 6], [19, 13, 8.0529497701153, 8],
    [18, 16, 12.5674181914982, 4], [20, 21, 24.0353905730695, 12],
]  # fmt: skip


def test_values_of_r(data_dir):
    X = pd.read_csv(data_dir / "classic" / "agriculture.csv")[["x", "y"]]
    Z = linkage(X, "average")
    assert agglomerative_coefficient(Z) == pytest.approx(0.78189320013, abs=1e-10)
    assert cophenetic_correlation(Z, X) == pytest.approx(0.818868400046, abs=1e-10)
    assert divisive_coefficient(DIANA) == pytest.approx(0.871106171015, abs=1e-10)


def test_every_route_equals_scipy(backend):
    X = blobs(60)
    Z = linkage(X, "average")
    expected = pytest.approx(cophenet(Z, pdist(X))[0], abs=1e-12)
    given = (X, "euclidean"), (pdist(X), "euclidean"), (squareform(pdist(X)), "precomputed")
    for data, metric in given:
        options = {"metric": metric, "device": backend.device}
        assert cophenetic_correlation(Z, backend.asarray(data), **options) == expected


def test_many_blocks_on_every_route(backend, monkeypatch):
    monkeypatch.setattr("gpuclust.metrics.trees._side", lambda ops: 7)
    X = blobs(43)
    Z = linkage(X, "centroid")
    found = cophenetic_correlation(Z, backend.asarray(X), device=backend.device)
    assert found == pytest.approx(cophenet(Z, pdist(X))[0], abs=1e-12)


@pytest.mark.parametrize("method", ["single", "complete", "centroid", "ward"])
def test_shapes_of_tree_and_edges_of_blocks(method, monkeypatch):
    """Centroid linkage has heights that fall, and a chain has a tree as deep as it is long."""
    monkeypatch.setattr(CpuOps, "block_cells", 1 << 12)
    for X in (*(blobs(n, seed=n) for n in (3, 8, 9, 10, 24, 57)), chain(40), timestamps()[::5]):
        Z = linkage(X, method)
        expected = cophenet(Z, pdist(X, "cityblock"))[0]
        for unit in (1, 1e-200, 1e200):
            found = cophenetic_correlation(Z * [1, 1, unit, 1], X * unit, metric="cityblock")
            assert found == pytest.approx(expected, abs=1e-9)


def test_a_tree_of_equal_rows():
    X = np.ones((1500, 2))
    Z = linkage(X)
    assert agglomerative_coefficient(Z) == 0
    assert np.isnan(cophenetic_correlation(Z, X))
    assert np.isnan(cophenetic_correlation(linkage(chain(1500)), X))


@pytest.mark.parametrize(
    ("Z", "message"),
    [
        ([0, 1, 1, 2], "shape"),
        ([[0, 1, 1, 2], [1, 3, 2, 3]], "each cluster once"),
        ([[0, 3, 1, 2], [1, 2, 2, 3]], "after it was formed"),
        ([[0, 1, 1, 2], [2, 3, np.nan, 3]], "row 1 of Z has the height nan"),
    ],
)
def test_bad_trees(Z, message):
    with pytest.raises(ValueError, match=message):
        agglomerative_coefficient(Z)


def test_the_tree_must_be_of_these_rows():
    with pytest.raises(ValueError, match="tree of 12 rows, but X has 5"):
        cophenetic_correlation(DIANA, blobs(5))
