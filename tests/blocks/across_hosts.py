"""A client, a scheduler and two workers, each on a host of its own. `test_hosts.py` runs this."""

from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from unittest import mock

import dask
import dask.array as da
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from typer.testing import CliRunner

import gpuclust as gc
from gpuclust.cli import app
from gpuclust.io.formats import parquet
from gpuclust.rows.on_dask import DaskBlocks
from tests.blocks import network
from tests.blocks.network import LONG_CUT, SCHEDULER, SHORT_CUT, Host
from tests.blocks.tables import K, mixed, numbers

pytestmark = pytest.mark.filterwarnings("ignore:EM has not converged")

X = numbers(3000)


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    network.start_switch()
    disk = tmp_path_factory.mktemp("disk")
    scheduler, *workers = (Host(number, disk) for number in (2, 3, 4))
    scheduler.start_dask("scheduler")
    with dask.config.set(network.IMPATIENT):
        yield SimpleNamespace(scheduler=scheduler, workers=workers, disk=disk)


@pytest.fixture
def client(hosts):
    hosts.scheduler.link.await_repair()
    with Client(SCHEDULER, timeout=120) as client:
        network.ensure_workers(client, hosts.workers)
        yield client


@contextmanager
def before_passes(*faults):
    """Each fault comes before one pass over the blocks, from the second pass on."""
    waiting = [lambda: None, *faults]

    def after_a_fault(real, *arguments):
        if waiting:
            waiting.pop(0)()
        return real(*arguments)

    def patched(name):
        real = getattr(DaskBlocks, name)
        return mock.patch.object(DaskBlocks, name, lambda *given: after_a_fault(real, *given))

    with patched("fold"), patched("gather"):
        yield
    assert not waiting


def cut_and_then_kill(client, hosts):
    """The faults, which strike the worker that holds most."""

    def busiest():
        held = client.has_what()
        worker = max(held, key=lambda worker: len(held[worker]))
        assert held[worker]
        return next(host for host in hosts.workers if host.address in worker)

    return before_passes(lambda: busiest().link.cut(SHORT_CUT), lambda: busiest().kill())


@pytest.mark.parametrize(
    ("model", "fitted"),
    [
        (gc.KMeans(K, init=X[:K]), "cluster_centers_"),
        (gc.GaussianMixture(K, max_iter=6, random_state=0), "covariances_"),
        (gc.SampledClustering(gc.EmbeddingClustering(K), 400, random_state=0), "sample_indices_"),
    ],
    ids=["k-means", "mixture", "embeddings"],
)
def test_a_cut_link_and_a_killed_worker_change_nothing(client, hosts, model, fitted):
    table = da.from_array(X, (400, 6))
    with dask.config.set(scheduler="synchronous"):
        expected = clone(model).fit(table)
    with cut_and_then_kill(client, hosts):
        labels = model.fit_predict(table).compute()
    assert len(client.nthreads()) == 1
    assert_allclose(getattr(model, fitted), getattr(expected, fitted), rtol=0, atol=1e-12)
    assert_array_equal(labels, expected.predict(X))


def test_a_worker_that_is_cut_off_for_long_is_done_without(client, hosts):
    expected = gc.KMeans(K, init=X[:K]).fit(X)
    before = set(client.nthreads())
    with before_passes(partial(hosts.workers[0].link.cut, LONG_CUT)):
        found = clone(expected).fit(da.from_array(X, (400, 6)))
    assert len(before - set(client.nthreads())) == 1
    assert_allclose(found.cluster_centers_, expected.cluster_centers_, rtol=0, atol=1e-12)
    assert_array_equal(found.labels_.compute(), expected.labels_)


def command(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.fixture
def cluster(client, hosts, monkeypatch):
    """The command, on a file of which each host has a copy."""
    monkeypatch.setattr(parquet, "_PIECE_CELLS", 2000)
    file = hosts.disk / "in.parquet"
    mixed(3000).to_parquet(file)
    for host in hosts.workers:
        host.put(file.name, file.read_bytes())
    return partial(command, "cluster", file, "-k", K, "--starts", 1)


def test_the_command_survives_them_too(client, hosts, cluster, tmp_path):
    with mock.patch("gpuclust.io.streaming._LARGE_CELLS", 0):
        cluster("-o", tmp_path / "here.csv")
    with cut_and_then_kill(client, hosts):
        cluster("-o", tmp_path / "there.csv", "--scheduler", SCHEDULER)
    assert (tmp_path / "there.csv").read_text() == (tmp_path / "here.csv").read_text()
    assert pd.read_csv(tmp_path / "there.csv").cluster.nunique() == K


def test_files_that_only_the_client_has_are_named(hosts, cluster):
    message = cluster("-o", hosts.disk / "out.csv", "--scheduler", SCHEDULER, status=2)
    assert f"cannot write to {hosts.disk}" in message
    own = hosts.disk / "own.parquet"
    mixed(300).to_parquet(own)
    message = command("cluster", own, "-k", K, "--scheduler", SCHEDULER, status=2)
    assert f"cannot read {own}" in message
    assert sorted(path.name for path in hosts.disk.iterdir()) == ["in.parquet", "own.parquet"]


def test_a_lost_scheduler_is_an_error_that_leaves_the_old_output(hosts, cluster, tmp_path):
    output = tmp_path / "out.csv"
    output.write_text("earlier")
    with before_passes(hosts.scheduler.kill):
        message = cluster("-o", output, "--scheduler", SCHEDULER, status=2)
    assert f"--scheduler: the work on {SCHEDULER} was lost" in message
    assert output.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [output]
