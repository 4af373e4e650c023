"""Dask arrays of CuPy chunks, in threads and in worker processes."""

from contextlib import contextmanager
from importlib import import_module

import dask
import dask.array as da
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import gpuclust as gc
from tests.hard_inputs import blobs
from tests.support.requirements import has_gpu

X = blobs(900, 5, k=3)


@contextmanager
def workers():
    preload = [] if has_gpu() else [__name__]
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, preload=preload, **options) as cluster, Client(cluster):
        yield


def dask_setup(worker):
    """Dask runs this in each worker that preloads this module."""
    from tests.support.backends import plugged_in

    worker.cards = plugged_in()
    worker.cards.__enter__()


@pytest.mark.filterwarnings("ignore:EM has not converged")
@pytest.mark.parametrize("scheduler", ["threads", "processes"])
def test_chunks_on_a_gpu_give_the_cpu_s_fit(cuda, scheduler):
    cupy = import_module("cupy")
    table = da.from_array(X, ((500, 1, 399), 5)).map_blocks(cupy.asarray)
    with dask.config.set(scheduler="threads") if scheduler == "threads" else workers():
        for model, attribute in [
            (gc.KMeans(3, init=X[:3]), "cluster_centers_"),
            (gc.GaussianMixture(3, max_iter=4, random_state=0), "covariances_"),
        ]:
            expected = clone(model).fit(X)
            model.fit(table)
            assert model.device_.startswith("cuda")
            labels = model.predict(table).compute()
            assert type(labels) is cupy.ndarray
            assert_array_equal(labels.get(), expected.predict(X))
            found = cuda.to_numpy(getattr(model, attribute))
            assert_allclose(found, getattr(expected, attribute), atol=1e-9)

        seeded = gc.KMeans(3, random_state=0).fit(table)
        assert seeded.inertia_ == pytest.approx(gc.KMeans(3, random_state=0).fit(X).inertia_)
        assert type(seeded.labels_.compute()) is cupy.ndarray
