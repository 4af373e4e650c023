"""The races of bench/cuda. cuML and cuhc need a GPU, so scikit-learn and SciPy take their names."""

import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import pytest
import sklearn.cluster
from scipy.cluster import hierarchy

from bench.gpu_rivals import Rival, race
from gpuclust.ops.choice import back_end


@pytest.fixture
def install(cuda, monkeypatch):
    def install(name, **members):
        module = SimpleNamespace(__spec__=ModuleSpec(name, None), **members)
        monkeypatch.setitem(sys.modules, name, module)

    return install


@pytest.fixture
def ops(cuda):
    with back_end(cuda.asarray([0.0]), "cuda") as ops:
        yield ops


def test_rivals_get_the_same_work_and_their_results_are_compared(install, ops):
    from bench.cuda import hierarchy as hierarchy_suite  # which loads the CUDA compiler
    from bench.cuda import partition as partition_suite

    class KMeans(sklearn.cluster.KMeans):
        def fit(self, X):
            return super().fit(X.get())

    def single_linkage(n_clusters):
        return sklearn.cluster.AgglomerativeClustering(n_clusters, linkage="single")

    install("cuhc", linkage=hierarchy.linkage)
    install("cuml", cluster=SimpleNamespace(KMeans=KMeans, AgglomerativeClustering=single_linkage))
    row = hierarchy_suite._linkage(ops, 200, 5, "single", "float32")
    assert (row["cuhc differs by"] < 1e-5, row["cuml differs by"]) == (True, 0)
    assert row["ratio"] == min(row["cuhc seconds"], row["cuml seconds"]) / row["seconds"]
    row = partition_suite._k_means(ops, "uniform", 200, 5, 4)
    assert (row["peer"], abs(row["cuml differs by"]) < 1e-5) == ("cuml", True)


def test_a_missing_or_failing_rival_is_a_note(install):
    install("failing")
    rivals = [Rival(name, lambda package, rows: 1 / 0, [], float) for name in ("failing", "absent")]
    assert race({"seconds": 1}, rivals, 1) == {
        "seconds": 1,
        "failing": "failed with ZeroDivisionError: division by zero",
        "absent": "is not installed",
    }
