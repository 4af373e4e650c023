import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpuclust.persistence.files import load, save
from gpuclust.table.methods import METHODS
from tests.persistence.cases import cases, new
from tests.persistence.write_fixtures import stored_file
from tests.table.customers import customers

FRAME, _ = customers()
WITHOUT_K = ("cluster", "in.csv", "--ignore", "region", "--describe", "churn", "--save", "model")
FIT = (*WITHOUT_K, "-k", 3)


@pytest.fixture(autouse=True)
def _input(tmp_path):
    FRAME.to_csv(tmp_path / "in.csv", index=False)


@pytest.mark.parametrize("method", METHODS)
def test_the_training_file_gets_the_fits_labels(gpuclust, method):
    gpuclust(*(WITHOUT_K if "dbscan" in method else FIT), "--method", method, "-o", "fit.csv")
    gpuclust("predict", "model", "in.csv", "-o", "again.csv")
    fit, again = pd.read_csv("fit.csv"), pd.read_csv("again.csv")
    pd.testing.assert_frame_equal(again[fit.columns], fit)
    if method in ("gmm", "bayesian-gmm", "latent-class", "embedding"):
        assert fit.probability.between(1 / 3, 1).all()
    elif method == "hdbscan":
        assert fit.probability.between(0, 1).all()
    elif method == "dbscan":  # which has no centres
        assert list(again.columns) == [*FRAME.columns, "cluster"]
    else:
        assert list(again.columns) == [*FRAME.columns, "cluster", "distance"]


def test_columns_are_matched_by_name_and_new_levels_are_counted(gpuclust):
    gpuclust(*FIT)
    new = FRAME[["plan", "spend", "tenure"]].assign(distance=7).iloc[:30]
    new.loc[:4, "plan"] = "lifetime"
    new.to_csv("new.csv", sep=";", decimal=",", index=False)
    result = gpuclust("predict", "model", "new.csv", "-o", "out.csv", "--json")
    assert json.loads(result.stdout)["unseen"] == {"plan": 5}
    assert "5 in 'plan'" in result.stderr
    out = pd.read_csv("out.csv")
    np.testing.assert_array_equal(out.cluster, load("model").labels_[:30])
    assert (out.distance == 7).all()
    assert out.cluster_distance[:5].min() >= np.sqrt(0.5) > out.cluster_distance.median()


@pytest.mark.parametrize("name", cases())
def test_every_estimator_that_predicts_does_so_from_a_file(gpuclust, name):
    path, X = stored_file(name), cases()[name][1]
    if isinstance(X, list):
        rows = pd.DataFrame({"text": [row if isinstance(row, str) else " ".join(row) for row in X]})
    else:
        rows = X.iloc[:, ::-1] if hasattr(X, "iloc") else pd.DataFrame(X).add_prefix("c")
    rows.to_csv("rows.csv", index=False)
    model, command = load(path), ("predict", path, "rows.csv", "-o", "out.csv")
    if not hasattr(model, "predict"):
        assert "SampledClustering" in gpuclust(*command, status=2).stderr
        return
    assert gpuclust(*command).stderr == ""
    np.testing.assert_array_equal(pd.read_csv("out.csv").cluster, model.predict(X))


def test_a_plain_estimator_gives_distances_and_counts_new_levels(gpuclust):
    save(new("KModes", 2).fit(pd.DataFrame({"a": [1, 1, 2], "b": [*"xxy"]})), "model")
    Path("new.csv").write_text("b,a\nx,1\nz,2\n")
    assert "1 in 'b'" in gpuclust("predict", "model", "new.csv", "-o", "out.csv").stderr
    assert pd.read_csv("out.csv").distance.tolist() == [0, 1]


def test_a_word_that_a_plain_estimator_refuses_is_named(gpuclust):
    save(new("KMeans", 2).fit(pd.DataFrame({"x": [1.0, 2, 9]})), "model")
    Path("new.csv").write_text("x\n1\nnine\n2\n")
    result = gpuclust("predict", "model", "new.csv", "-o", "out.csv", status=2)
    assert "'nine' at line 3" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.csv in.csv -o out.csv", "is not a model file"),
        ("none in.csv -o out.csv", "none: No such file"),
        ("model.csv in.csv -o out.csv", "lacks columns that were clustered: 'x', 'y'"),
        ("model.csv in.csv -o in.csv", "is the input"),
        ("model.csv in.csv -o model.csv", "is the input"),
    ],
)
def test_a_mistake_gives_one_line_and_no_file(gpuclust, arguments, message):
    Path("model.csv").write_bytes(stored_file("KMeans").read_bytes())
    result = gpuclust("predict", *arguments.split(), status=2)
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert not Path("out.csv").exists()
