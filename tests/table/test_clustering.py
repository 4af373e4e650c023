import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from gpuclust.table.clustering import TableClustering
from tests.table.customers import customers

FRAME, TRUTH = customers()
CENTRE_BASED = ["kmeans", "kmodes", "kprototypes", "kmedoids"]
OTHERS = ["agglomerative", "divisive", "spectral", "gmm", "latent-class"]


def fitted(frame=FRAME, k=3, **arguments):
    return TableClustering(k, **{"describe": "churn", "ignore": "region"} | arguments).fit(frame)


@pytest.mark.parametrize(
    ("columns", "method"),
    [(["tenure"], "kmeans"), (["plan", "region"], "kmodes"), (["tenure", "plan"], "kprototypes")],
)
def test_auto_picks_the_method_by_the_columns(columns, method):
    assert TableClustering(3).fit(FRAME[columns]).summary_["method"] == "kmeans"
    summary = TableClustering(3, scale="standard").fit(FRAME[columns]).summary_
    assert (summary["method"], summary["n_init"], summary["seed"]) == (method, 10, 0)


@pytest.mark.parametrize("sample_size", [None, 100])
@pytest.mark.parametrize("method", CENTRE_BASED + OTHERS)
def test_every_method_finds_the_segments_of_a_mixed_table(method, sample_size):
    model = fitted(method=method, sample_size=sample_size)
    assert adjusted_rand_score(TRUTH, model.labels_) > (
        0.75 if method == "kmodes" else 0.9
    )  # bins are coarse
    assert model.summary_["sizes"] == sorted(np.bincount(model.labels_), reverse=True)
    assert model.summary_["sample"] == sample_size
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(FRAME), model.labels_)


def test_units_and_offsets_do_not_matter():
    other = FRAME.assign(tenure=FRAME.tenure + 1.7e9, spend=FRAME.spend * 1e-200)
    model = fitted(other)
    np.testing.assert_array_equal(model.labels_, fitted().labels_)
    assert (
        "median tenure 1,700,000,010 against 1,700,000,0" in model.profile_.segments.description[0]
    )


def test_the_input_is_unchanged_and_other_kinds_of_table_agree():
    polars = pytest.importorskip("polars")
    before, labels = FRAME.copy(), fitted().labels_
    pd.testing.assert_frame_equal(FRAME, before)
    cells = FRAME.astype(object).where(FRAME.notna(), None)
    np.testing.assert_array_equal(fitted(polars.DataFrame(cells.to_dict("list"))).labels_, labels)
    model = TableClustering(3, describe=5, ignore=4).fit(cells.to_numpy())
    np.testing.assert_array_equal(model.predict(cells.to_numpy()), labels)


def test_predict_matches_columns_by_name_and_counts_unseen_levels():
    model = fitted()
    new = FRAME[["plan", "spend", "tenure"]].assign(extra=1).iloc[:20]
    np.testing.assert_array_equal(model.predict(new), model.labels_[:20])
    with pytest.raises(ValueError, match=r"lacks columns.*'spend'"):
        model.predict(new.drop(columns="spend"))
    with pytest.warns(UserWarning, match="did not see.*20 in 'plan'"):
        model.predict(new.assign(plan="lifetime"))


def test_levels_match_across_types():
    frame = pd.DataFrame({"floor": [1, 1, 1, 2, 2]})
    model = TableClustering(2).fit(frame)
    for cells in ([2.0, 1.0], ["2", " 1"]):
        assert model.predict(pd.DataFrame({"floor": cells})).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("method", "power"), [("kmeans", 2), ("kprototypes", 2), ("kmodes", 1), ("kmedoids", 1)]
)
def test_distances_add_up_to_the_cost(method, power):
    model = fitted(method=method)
    distances = model.assign(FRAME).distance
    assert (distances**power).sum() == pytest.approx(model.estimator_.inertia_)


def test_a_hierarchy_predicts_by_a_bounded_number_of_rows():
    angle, ring = np.linspace(0, 2 * np.pi, 3000), np.arange(3000) % 3 == 0
    frame = pd.DataFrame({"x": np.cos(angle), "y": np.sin(angle)}).mul(1 + 2 * ring, axis=0)
    model = TableClustering(2, linkage="single").fit(frame)
    np.testing.assert_array_equal(model.predict(frame * 1.05), ring)
    assert len(model._landmarks.labels) == 1000


def test_ordered_categories_keep_their_order_under_gower():
    sizes = pd.Categorical(list("SMLX") * 5 + ["S", "X"] * 5, list("SMLX"), ordered=True)
    labels = TableClustering(2, method="kmedoids").fit_predict(pd.DataFrame({"size": sizes}))
    assert labels[0] == labels[1] != labels[2] == labels[3]


@pytest.mark.parametrize("variant", ["bisecting", "monothetic"])
def test_splits_predict_their_own_labels(variant):
    model = fitted(variant=variant)
    assert adjusted_rand_score(TRUTH, model.labels_) > 0.9
    np.testing.assert_array_equal(model.predict(FRAME), model.labels_)


def test_monothetic_rules_are_in_the_users_units():
    frame = FRAME[["tenure"]]
    model = TableClustering(3, variant="monothetic").fit(frame)
    for segment in model.summary_["segments"]:
        np.testing.assert_array_equal(
            frame.eval(segment["rule"]), model.labels_ == segment["cluster"]
        )


def test_options_reach_the_estimator():
    assert fitted(gamma=3.0).estimator_.gamma_ == 3
    assert fitted(variant="clara", n_init=2).estimator_.get_params()["method"] == "clara"
    model = clone(fitted(metric="minkowski", p=3, linkage="complete")).fit(FRAME).estimator_
    assert (model.linkage, model.metric_params) == ("complete", {"p": 3})


@pytest.mark.parametrize(
    ("frame", "arguments", "message"),
    [
        (FRAME, {"method": "kmeans", "gamma": 1}, "gamma does not go with method='kmeans'"),
        (FRAME, {"n_clusters": 2.5}, "n_clusters must be"),
        (FRAME, {"describe": "chrun"}, "describe: there is no column 'chrun'; did you mean"),
        (FRAME[["customer"]], {}, r"no column is left to cluster: 'customer' \(identifiers"),
        (FRAME[["spend", "spend"]], {}, "several columns are named 'spend'"),
        (FRAME.assign(spend=np.inf), {}, "'spend' contains infinity at row 0"),
        (FRAME.iloc[:1], {}, "one row"),
    ],
)
def test_mistakes_are_named_in_pythons_words(frame, arguments, message):
    with pytest.raises(ValueError, match=message):
        TableClustering(**{"n_clusters": 2} | arguments).fit(frame)


def test_a_matrix_that_cannot_fit_names_the_way_out(monkeypatch):
    monkeypatch.setattr("gpuclust.ops.cpu.CpuOps.free_memory", lambda self: 1000)
    with pytest.raises(MemoryError, match=r"needs .* Use sample_size=N or variant='clara'"):
        fitted(method="kmedoids")


@pytest.mark.parametrize("method", ["kmeans", "kmodes", "kprototypes"])
def test_starts_are_compared_on_a_sample_of_a_large_table(method, monkeypatch):
    monkeypatch.setattr("gpuclust.table.fitting._TRIAL_ROWS", 60)
    monkeypatch.setattr("gpuclust.table.fitting._TRIAL_ROWS_A_CLUSTER", 10)
    model = fitted(method=method, scale="standard")
    thorough = fitted(method=method, scale="standard", n_init=10)
    assert (model.summary_["trial_rows"], thorough.summary_["trial_rows"]) == (60, None)
    assert "compared on 60 rows" in str(model)
    assert model.estimator_.inertia_ == pytest.approx(thorough.estimator_.inertia_, rel=0.05)
    np.testing.assert_array_equal(model.predict(FRAME), model.labels_)
