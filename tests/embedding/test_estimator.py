"""`EmbeddingClustering` as its users meet it."""

from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuclust import EmbeddingClustering, SampledClustering, TableClustering, load, save
from gpuclust.distances.lazy import LazyRows
from gpuclust.estimator import membership
from tests.embedding.tables import quantised, sheet, topics

X, GROUPS = topics([150, 100, 60, 30, 20])
PER_ROW = ("layers_", "probabilities_", "outlier_scores_")


@pytest.fixture(scope="module")
def model():
    return EmbeddingClustering(device="cpu").fit(X)


def assert_same_fit(found, expected):
    for name in PER_ROW:
        assert_array_equal(getattr(found, name), getattr(expected, name), err_msg=name)


@parametrize_with_checks([EmbeddingClustering(metric="euclidean", device="cpu")])
def test_scikit_learns_conventions(estimator, check):
    check(estimator)


def test_every_back_end_finds_the_topics(backend):
    rows = backend.asarray(X[:90])
    model = EmbeddingClustering(device=backend.device).fit(rows)
    labels = backend.to_numpy(model.labels_)
    assert adjusted_rand_score(GROUPS[:90], labels) == 1
    assert_array_equal(backend.to_numpy(model.predict(rows)), labels)
    assert type(model.layers_) is type(model.outlier_scores_) is type(model.labels_) is type(rows)


def test_layers_are_nested_numbered_by_size_and_predicted(model):
    assert_array_equal(model.labels_, GROUPS)
    assert_array_equal(model.layers_[model.layer_], model.labels_)
    assert len(model.layers_) >= 3
    for coarse, fine in pairwise(model.layers_):
        assert len(set(zip(coarse, fine, strict=True))) == fine.max() + 1 > coarse.max() + 1
    for layer, labels in enumerate(model.layers_):
        sizes = np.bincount(labels)
        assert sizes.all()
        assert (np.diff(sizes) <= 0).all()
        assert_array_equal(model.predict(X, layer=layer), labels)
    with pytest.raises(ValueError, match=r"layer must be from 0 to \d, not 99"):
        model.predict(X, layer=99)


def test_scores_against_direct_distances(model):
    distances = cdist(X, X, "cosine")
    np.fill_diagonal(distances, 0)
    widths = [silhouette_score(distances, labels, metric="precomputed") for labels in model.layers_]
    assert_allclose(model.layer_scores_, widths, atol=1e-4)
    remoteness = np.sort(distances)[:, 1:16].sum(axis=1)
    assert_allclose(model.outlier_scores_, remoteness / (remoteness + np.median(remoteness)), 1e-5)


def test_new_rows_of_any_length_and_rows_on_a_border(model):
    rng = np.random.default_rng(1)
    new = (X + rng.normal(0, 0.3, X.shape)) * 10.0 ** rng.integers(-200, 200, (len(X), 1))
    assert_array_equal(model.predict(new), GROUPS)
    assert_array_equal(membership(model, X)["probability"], model.probabilities_)
    assert np.median(model.probabilities_) > 0.95
    shares = np.linspace(0, 1, 201)[:, None]
    line = shares * X[GROUPS == 3].mean(axis=0) + (1 - shares) * X[GROUPS == 4].mean(axis=0)
    assert 0.5 <= membership(model, line)["probability"].min() < 0.53


@pytest.mark.parametrize(
    "sizes", [[10, 10], [7, 8, 9, 6], [600, 300, 40], [12] * 70], ids=lambda sizes: str(len(sizes))
)
def test_one_rule_serves_few_topics_and_many(sizes):
    rows, groups = topics(sizes, 64)
    assert adjusted_rand_score(groups, EmbeddingClustering().fit_predict(rows)) > 0.99


def test_topics_and_their_subtopics_are_both_layers():
    rows, narrow = topics([25] * 16, 64)
    broad = narrow // 4
    layers = EmbeddingClustering().fit(rows + np.random.default_rng(1).normal(size=(4, 64))[broad])
    for truth in broad, narrow:
        assert max(adjusted_rand_score(truth, labels) for labels in layers.layers_) == 1


def test_bunches_of_near_copies_form_topics(monkeypatch):
    """Each bunch is an island of the graph, and there are more of them than prototypes."""
    monkeypatch.setattr("gpuclust.embedding.microclusters._MOST_PROTOTYPES", 40)
    rows = np.repeat(X[:60], 17, axis=0) + np.random.default_rng(0).normal(0, 0.01, (1020, 32))
    labels = EmbeddingClustering(5).fit_predict(rows.astype("float32"))
    assert adjusted_rand_score(np.repeat(GROUPS[:60], 17), labels) > 0.95


def test_digits():
    rows, digits = load_digits(return_X_y=True)
    assert adjusted_rand_score(digits, EmbeddingClustering().fit_predict(rows)) > 0.8


@pytest.mark.parametrize("k", [1, 2, 17, 59, 60])
def test_any_number_of_clusters(k):
    model = EmbeddingClustering(k).fit(X[:60])
    assert model.n_clusters_ == k
    assert_array_equal(np.unique(model.labels_), np.arange(k))


def test_copies_count_once_and_share_their_results(model):
    rows = np.concatenate([np.arange(len(X)), np.zeros(40, int)])
    again = EmbeddingClustering(device="cpu").fit(
        X[rows] * np.where(rows, 1, 4)[:, None].astype("f4")
    )
    assert adjusted_rand_score(again.labels_, model.labels_[rows]) == 1
    assert_array_equal(again.outlier_scores_, model.outlier_scores_[rows])


@pytest.mark.parametrize("distinct", [1, 2, 3])
def test_a_few_distinct_rows(distinct):
    rows = np.tile(np.eye(3)[:distinct], (5, 1))
    assert EmbeddingClustering().fit(rows).n_clusters_ == distinct
    with pytest.warns(ConvergenceWarning, match=f"too few distinct rows for 4 .* are {distinct}"):
        assert EmbeddingClustering(4).fit(rows).n_clusters_ == distinct


def test_a_fit_repeats_with_any_threads_and_says_that_it_approximates(approximating, monkeypatch):
    monkeypatch.setattr("gpuclust.kernels.cpu.threads._WORK_PER_THREAD", 1)
    fits = []
    for threads in "1", "2":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        fits.append(EmbeddingClustering(device="cpu").fit(sheet(900)))
    assert_same_fit(*fits)
    assert not fits[0].exact_graph_
    exact = EmbeddingClustering(exact=True, device="cpu").fit(sheet(900))
    assert exact.exact_graph_
    assert (exact.outlier_scores_ != fits[0].outlier_scores_).any()


@pytest.mark.parametrize("narrow", [quantised, np.float16], ids=["int8", "float16"])
def test_narrow_rows_are_not_widened_whole(approximating, monkeypatch, narrow):
    """The blocks are made small beside the table, as they are beside one of real size."""
    for name in (
        *("distances.lazy._WIDENED_CELLS", "distances.lazy._BLOCK_CELLS"),
        *("embedding.layers._SCORED_CELLS", "embedding.microclusters._SUMMED_CELLS"),
        *("embedding.refinement._BLOCK_CELLS", "ops.cpu.CpuOps.block_cells"),
        "kernels.cpu.byte_probes._MEASURED_CELLS",
    ):
        monkeypatch.setattr(f"gpuclust.{name}", 1 << 13)
    monkeypatch.setattr("gpuclust.kernels.cpu.cells._SAMPLED_PER_CELL", 7)  # a sixth, as usual
    rows = narrow(sheet(1200))
    expected = EmbeddingClustering(device="cpu").fit(rows.astype("float32"))
    floats = LazyRows.floats
    heights = []

    def counted(self, some):
        assert self.values.dtype == rows.dtype
        block = floats(self, some)
        if self.width == rows.shape[1]:
            heights.append(len(block))
        return block

    monkeypatch.setattr(LazyRows, "floats", counted)
    model = EmbeddingClustering(device="cpu").fit(rows)
    assert_array_equal(model.predict(rows), model.labels_)
    assert max(heights) <= len(rows) / 2
    assert_same_fit(model, expected)


def test_progress_ends_at_its_total_and_ctrl_c_leaves_the_model(approximating, monkeypatch):
    bars = []
    steps = []

    @contextmanager
    def bar(title, total, shown):
        bars.append((title, total, shown))
        yield steps.append if len(bars) == 1 else interrupt

    def interrupt(done):
        raise KeyboardInterrupt

    monkeypatch.setattr("gpuclust.embedding.estimator.progress_bar", bar)
    model = EmbeddingClustering(verbose=True, device="cpu").fit(sheet(600))
    assert bars == [("Clustering 600 embeddings, by approximate neighbours", sum(steps), True)]
    assert len(steps) > 10
    with pytest.raises(KeyboardInterrupt):
        model.fit(sheet(700, 20))
    assert_array_equal(model.predict(sheet(600)), model.labels_)


def test_a_saved_model_holds_every_layer(model, tmp_path):
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_same_fit(loaded, model)
    assert_array_equal(loaded.predict(X, layer=-1), model.layers_[-1])


def test_under_sampling_and_tables():
    sampled = SampledClustering(EmbeddingClustering(), 180, random_state=0)
    assert adjusted_rand_score(GROUPS, sampled.fit_predict(X.astype("float16"))) == 1
    table = TableClustering(method="embedding").fit(pd.DataFrame(X))
    assert_array_equal(table.labels_, GROUPS)
    assert (table.summary_["metric"], table.summary_["scale"]) == ("cosine", "none")
    with pytest.raises(ValueError, match="embedding takes only cosine or euclidean"):
        TableClustering(method="embedding", metric="gower").fit(X)


def test_a_table_says_that_its_graph_is_approximate(approximating):
    with pytest.warns(UserWarning, match="the graph holds only 95% or more") as caught:
        table = TableClustering(method="embedding", device="cpu").fit(sheet(600))
    assert str(caught[-1].message) in table.summary_["warnings"]


def with_cell(value, columns=slice(2, 3)):
    rows = X.copy()
    rows[300, columns] = value
    return rows


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ({}, with_cell(np.nan), "NaN at row 300, column 2"),
        ({"metric": "euclidean"}, with_cell(-np.inf), "infinity at row 300, column 2"),
        ({}, with_cell(0, slice(None)), "row 300 of X is all zero"),
        ({}, with_cell(3e38, slice(None)), "row 300 of X is too long for float32"),
        ({"metric": "euclidean"}, with_cell(1e38), "at row 300, column 2, beside which"),
        ({"metric": "precomputed"}, X, 'metric must be "cosine" or "euclidean"'),
        ({"n_clusters": "many"}, X, 'n_clusters must be a number or "auto"'),
        ({"n_clusters": 361}, X, "only 360 rows"),
        ({"n_neighbors": 0}, X, "n_neighbors must be a whole number"),
        ({"exact": None}, X, "exact must be True or False"),
    ],
)
def test_bad_input(monkeypatch, options, rows, message):
    monkeypatch.setattr("gpuclust.ops.cpu.CpuOps.block_cells", 1 << 16)  # several blocks
    with pytest.raises(ValueError, match=message):
        EmbeddingClustering(**options).fit(rows)


def test_limits():
    with pytest.raises(MemoryError, match=r"Clustering 360 embeddings needs .* SampledClustering"):
        EmbeddingClustering(max_memory=10_000).fit(X)
    with pytest.raises(ValueError, match="row 300 of X is too far from the fitted rows"):
        EmbeddingClustering(metric="euclidean").fit(X).predict(with_cell(1e30))


@pytest.mark.parametrize("vectors", [list(X[:5]), X[:5].tolist()], ids=["arrays", "lists"])
def test_a_series_of_vectors_is_told_the_way(vectors):
    with pytest.raises(TypeError, match=r"column of vectors, pass np.stack\(X\)"):
        EmbeddingClustering().fit(pd.Series(vectors))
