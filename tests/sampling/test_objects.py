"""`SampledClustering` of what is not a table, or is compared by a function."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import gpuclust as gc
from tests.hard_inputs import THIRDS, timestamps

WORDS = [["aaaaaa", "bbbbbbbbb", "cdcdcdcdcdcd"][g] + "xy"[: i % 3] for i, g in enumerate(THIRDS)]


def tree(metric):
    return gc.AgglomerativeClustering(3, linkage="average", metric=metric)


CASES = {
    "tree": (tree("levenshtein"), WORDS),
    "series": (gc.DivisiveClustering(3, metric="levenshtein"), pd.Series(WORDS, range(300, 0, -1))),
    "column": (gc.KMedoids(3, metric="levenshtein"), pd.DataFrame({"word": WORDS})),
    "sequences": (gc.MarkovMixture(3), [list(word) for word in WORDS]),
    "sets": (tree(lambda a, b: len(set(a) & {*"abcd"} ^ set(b) & {*"abcd"})), [*map(set, WORDS)]),
    "rows": (tree(lambda a, b: abs(a - b).sum()), timestamps()),
}


@pytest.mark.parametrize(("estimator", "X"), CASES.values(), ids=CASES)
def test_all_objects_are_labelled_from_a_sample(estimator, X):
    model = gc.SampledClustering(estimator, 40, random_state=0).fit(X)
    assert len(model.sample_indices_) == 40
    assert adjusted_rand_score(THIRDS, model.labels_) == 1
    assert_array_equal(model.predict(X[90:110]), model.labels_[90:110])


def test_objects_have_equal_weights_and_take_strata(tmp_path):
    model = gc.SampledClustering(tree("levenshtein"), 30, random_state=0).fit(WORDS)
    assert_allclose(model.sample_weight_, 10)
    assert model.balance_.empty
    model.set_params(sampler="stratified", strata=THIRDS).fit(WORDS)
    assert np.bincount(THIRDS[model.sample_indices_]).tolist() == [10, 10, 10]
    gc.save(model, tmp_path / "model")
    assert_array_equal(gc.load(tmp_path / "model").predict(WORDS), model.labels_)


def test_faults_among_objects_are_named():
    with pytest.raises(ValueError, match="None at position 300"):
        gc.SampledClustering(tree("levenshtein"), 30).fit([*WORDS, None])
    with pytest.raises(ValueError, match='sampler="vq" needs columns'):
        gc.SampledClustering(tree("levenshtein"), 30, sampler="vq").fit(WORDS)


def test_medoids_are_refined_from_their_rows_in_the_whole_table():
    X = timestamps()
    plain, refined = (
        gc.SampledClustering(gc.KMedoids(3), 9, refine=refine, random_state=0).fit(X)
        for refine in (0, 10)
    )
    start = plain.sample_indices_[plain.estimator_.medoid_indices_]
    assert_array_equal(refined.estimator_.init, start)
    assert refined.estimator_.score(X) > plain.estimator_.score(X)
