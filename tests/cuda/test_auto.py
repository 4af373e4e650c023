"""What `device="auto"` chooses, and how it comes to trust a card."""

from importlib import import_module
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.cluster import hierarchy

import gpuclust as gc
from gpuclust.ops import choice, gpu
from gpuclust.ops.choice import trusts
from gpuclust.ops.plan import Job
from gpuclust.ops.trials import Trial, compare
from tests.hard_inputs import blobs

H100 = {"multiprocessors": 132, "kilohertz": 1_980_000, "float64_slowdown": 2}
X = blobs(300, 5)


@pytest.fixture
def cupy(driver, monkeypatch):
    monkeypatch.setattr(choice, "thread_count", lambda: 16)
    return import_module("cupy")


def chosen(array, job):
    with choice.back_end(array, "auto", job) as ops:
        return ops.name


def large(name, itemsize, **facts):
    return Job(name, 10**6, 16, itemsize, 16e12, 1e9)._replace(**facts)


@pytest.mark.parametrize("on_gpu", [False, True])
def test_the_type_and_the_card_count(cupy, driver, on_gpu):
    array = cupy.empty(1) if on_gpu else np.empty(1)
    assert chosen(array, large("average linkage", 4)) == "cuda:0"
    assert chosen(array, large("average linkage", 8)) == "cpu"  # a T4 is slow in float64
    assert chosen(array, large("ward linkage", 8)) == "cuda:0"  # which filters in float32
    assert chosen(array, large("single linkage", 8, metric="manhattan", euclidean=False)) == "cpu"
    with driver.changed(**H100):
        assert chosen(array, large("average linkage", 8)) == "cuda:0"


def test_a_small_job_stays_where_its_input_is(cupy):
    small = large("average linkage", 8, rows=1000, work=16e6)
    assert chosen(cupy.empty(1), small) == "cuda:0"
    assert chosen(np.empty(1), small) == "cpu"


def test_host_input_moves_only_if_it_fits_and_repays_the_copy(cupy):
    assert chosen(np.empty(1), large("k-means", 4, memory=1e11)) == "cpu"
    assert chosen(np.empty(1), large("k-means", 4, rows=10**9, work=5e11)) == "cpu"
    assert chosen(np.empty(1), large("k-means", 4, work=5e11)) == "cuda:0"


@pytest.mark.parametrize(
    ("method", "n", "d"), [("centroid", 50, 5), ("median", 50, 5), ("single", 8200, 2)]
)
def test_cupy_input_goes_to_a_cpu_that_has_the_better_algorithm(cupy, method, n, d):
    rows = blobs(n, d)
    model = gc.AgglomerativeClustering(3, linkage=method).fit(cupy.asarray(rows))
    assert (model.device_, type(model.labels_)) == ("cpu", cupy.ndarray)
    assert_allclose(model.linkage_matrix_[:, 2], hierarchy.linkage(rows, method)[:, 2])


@pytest.fixture
def trials(cupy, tmp_path, monkeypatch):
    """A card that has never been seen. Gives a spy on the trials."""
    monkeypatch.setattr(choice, "verdict_folder", lambda: tmp_path / "verdicts")
    monkeypatch.setattr(choice, "_verdicts", {})
    with (
        mock.patch.object(choice, "trusts", trusts),
        mock.patch.object(choice, "compare", wraps=compare) as spy,
    ):
        yield spy
    gpu._description.cache_clear()


def ward(rows, device="auto"):
    return gc.AgglomerativeClustering(3, device=device).fit(import_module("cupy").asarray(rows))


def restart():
    choice._verdicts.clear()
    gpu._description.cache_clear()


def break_merges():
    return mock.patch(
        "gpuclust.ops.cuda.agglomeration.CudaAgglomeration.merge_centroids", return_value=None
    )


def test_a_verdict_is_kept_for_a_card_its_software_and_a_kind_of_job(trials, driver):
    assert ward(X).device_ == ward(X[:20]).device_ == "cuda:0"
    restart()
    assert ward(X).device_ == "cuda:0"
    trials.assert_called_once_with(Trial("ward linkage", 8), "cuda:0")

    ward(X.astype("float32"))
    for count, change in enumerate([{"name": b"Another"}, {"driver_version": 13_100}], start=3):
        restart()
        with driver.changed(**change):
            ward(X)
        assert trials.call_count == count
    restart()
    with mock.patch.object(choice, "_software", return_value=("newer",)):
        ward(X)
    assert trials.call_count == 5


def test_a_mismatch_warns_and_takes_the_cpu_now_and_later(trials, cupy):
    message = "ward linkage, float64 differs from the CPU's.*The CPU takes this job"
    with break_merges(), pytest.warns(gpu.GpuFallbackWarning, match=message):
        model = ward(X)
    assert (model.device_, type(model.labels_)) == ("cpu", cupy.ndarray)
    assert_allclose(model.linkage_matrix_, hierarchy.linkage(X, "ward"))

    restart()
    with pytest.warns(gpu.GpuFallbackWarning, match=message):
        assert ward(X).device_ == "cpu"
    assert trials.call_count == 1
    assert ward(X, "cuda").device_ == "cuda:0"  # what the caller spells out
    assert gc.KMeans(3).fit(cupy.asarray(X)).device_ == "cuda:0"  # other kernels


def test_a_trial_that_raises_warns_but_is_not_stored(trials):
    missing = mock.patch.object(gpu.Gpu, "launch", side_effect=ImportError("no libnvvm"))
    with missing, pytest.warns(gpu.GpuFallbackWarning, match="ImportError: no libnvvm"):
        assert ward(X).device_ == "cpu"
    restart()
    assert ward(X).device_ == "cuda:0"


def test_a_full_gpu_gets_no_verdict(trials, cupy, driver):
    on_gpu = cupy.asarray(X)
    with driver.room(10_000):
        assert gc.AgglomerativeClustering(3).fit(on_gpu).device_ == "cpu"
    assert ward(X).device_ == "cuda:0"


def test_verdicts_need_no_folder(trials, tmp_path):
    (tmp_path / "verdicts").write_text("a file is in the way")
    assert ward(X).device_ == ward(X).device_ == "cuda:0"
    assert trials.call_count == 1


def calls(rows):
    """Public calls on a table larger than any trial's."""
    labels = np.arange(len(rows)) % 4
    yield lambda: gc.linkage(rows, "ward")
    yield lambda: gc.linkage(rows, "single")
    yield lambda: gc.linkage(rows, "average", "cosine")
    yield lambda: gc.linkage(rows, "complete", "manhattan")
    yield lambda: gc.KMeans(40, max_iter=4, random_state=0).fit(rows)
    yield lambda: gc.KMedoids(5, random_state=0).fit(rows)
    yield lambda: gc.GaussianMixture(5, max_iter=2, tol=1e9, random_state=0).fit(rows)
    yield lambda: gc.SpectralClustering(2, random_state=0).fit(rows)
    yield lambda: gc.HDBSCAN(allow_single_cluster=True).fit(rows).predict(rows[:9])
    yield lambda: gc.DBSCAN(12, min_samples=99).fit(rows)
    yield lambda: gc.metrics.silhouette_score(rows, labels)
    yield lambda: gc.metrics.calinski_harabasz_score(rows, labels)


@pytest.mark.filterwarnings("ignore:EM has not converged")
@pytest.mark.parametrize("d", [10, 70])
def test_a_trial_launches_every_kernel_that_its_job_does(cupy, driver, d):
    def kernels(call):
        with driver.traced(cub=False) as trace:
            call()
        return {each.name for each in trace.launches if each.ours or each.name == "gemm"}

    rows = cupy.asarray(blobs(700, d, k=1).astype("float32"))
    untried = {}
    for call in calls(rows):
        choice.trusts.reset_mock()
        needed = kernels(call)
        tried = set()
        for trial in {Trial.of(each.args[1]) for each in choice.trusts.call_args_list}:
            tried |= kernels(lambda trial=trial: compare(trial, "cuda"))
        untried |= dict.fromkeys(needed - tried, trial)
    assert untried == {}


@pytest.mark.parametrize("metric", ["minkowski", "jaccard", "gower", "correlation"])
@pytest.mark.parametrize("itemsize", [4, 8])
def test_no_trial_rests_on_a_tie(cuda, metric, itemsize):
    """Or a sound card would be distrusted."""
    for name in ("average linkage", "k-medoids", "DIANA", "spectral clustering", "silhouette"):
        comparison = compare(Trial(name, itemsize, 5, metric), "cuda")
        assert comparison.ok, comparison
