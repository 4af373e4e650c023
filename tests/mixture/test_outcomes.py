"""Mixtures of documents and of sequences."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

from gpuclust import MarkovMixture, MultinomialMixture
from tests.mixture import samples
from tests.mixture.samples import drawn, peak_bytes


@pytest.mark.parametrize("form", ["csr_array", "csr_matrix", "csc_array", "coo_array", "lil_array"])
def test_sparse_counts_equal_dense_ones(form):
    make, X, _ = drawn("multinomial", 100)
    X[7] = 0
    sparse = getattr(scipy.sparse, form)(X)
    dense, model = (make(random_state=0, n_init=1).fit(rows) for rows in (X, sparse))
    assert_array_equal(model.probabilities_, dense.probabilities_)
    assert_array_equal(model.score_samples(sparse), dense.score_samples(X))
    assert_allclose(model.predict_proba(sparse)[7], model.weights_)


def test_repeated_and_unsorted_entries_add_up_and_are_left_as_they_were():
    parts = [1.0, 2, 3, 4, 0], [2, 0, 2, 1, 0], [0, 3, 5]
    X = scipy.sparse.csr_array(parts, shape=(2, 3))
    model = MultinomialMixture().fit(X)
    assert_allclose(model.score_samples(X), model.score_samples([[2, 0, 4], [0, 4, 0]]))
    assert (X.data.tolist(), X.indices.tolist(), X.indptr.tolist()) == parts


def test_a_vocabulary_is_never_made_dense():
    rng, n, words = np.random.default_rng(0), 5000, 100_000
    topics = np.arange(n) % 2
    used = 1000 * (rng.integers(50, size=(n, 20)) + 50 * topics[:, None])
    X = scipy.sparse.csr_array(
        (np.ones(20 * n), (np.arange(20 * n) // 20, used.ravel())), (n, words)
    )
    model = MultinomialMixture(2, n_init=1, random_state=0, device="cpu")
    model.fit(drawn("multinomial", 100).X)  # loads the kernels
    assert peak_bytes(lambda: model.fit(X).sample(500)) < n * words / 4
    assert adjusted_rand_score(topics, model.predict(X)) == 1


def test_long_documents_do_not_underflow(backend):
    X = np.array([[9e5, 1e5], [8.9e5, 1.1e5], [1e5, 9e5], [2e5, 8e5]], "f4")
    model = MultinomialMixture(2, n_init=1, random_state=0, device=backend.device)
    found = backend.to_numpy(model.fit(backend.asarray(X)).predict_proba(backend.asarray(X)))
    assert_array_equal(found[:, found[0].argmax()], [1, 1, 0, 0])


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("value", [-1, 0.5, np.nan, np.inf])
def test_a_cell_that_is_no_count_is_refused_by_name(form, value):
    X = form(np.array([[1.0, 2], [0, 0], [0, value]]))
    for call in (MultinomialMixture().fit, MultinomialMixture().fit([[1, 2]]).predict):
        with pytest.raises(ValueError, match="at row 2, column 1"):
            call(X)


def test_a_transition_that_starts_at_zero_leaves_it():
    make, X, labels = drawn("markov", 4000)
    has_step = np.array([(0, 0) in pairwise(s) for s in X])
    model = make(alpha=0, init_params=labels * ~has_step).fit(X)
    assert_allclose(model.transitions_, samples.MOVES, atol=0.05)


def test_symbols_may_be_anything_hashable_and_sequences_of_any_length():
    X = [["home", 404, ("a", 1)], [], ("home",), np.array(["home", "home"]), ["home", 404] * 5000]
    model = MarkovMixture(alpha=0).fit(pd.Series(X))
    states = model.states_.tolist()
    assert set(states) == {"home", 404, ("a", 1)}
    home, lost = states.index("home"), states.index(404)
    assert model.initial_[0, home] == pytest.approx(1)
    assert model.transitions_[0, home, lost] == pytest.approx(5001 / 5002)
    assert model.score_samples(X)[1] == 0
    assert set().union(*model.sample(20)[0]) <= set(states)


def test_steps_to_and_from_an_unseen_symbol_are_left_out():
    model = MarkovMixture().fit([list("abab"), list("bba")])
    (first, _), ((_, a_b), (b_a, _)) = model.initial_[0], model.transitions_[0]
    found = model.score_samples([list("ab?ba"), list("?ab"), ["?"]])
    assert_allclose(np.exp(found), [first * a_b * b_a, a_b, 1])


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (["a b", "b a"], TypeError, r"row 0 .* use text.split\(\)"),
        ([[1, 2], 3], TypeError, "row 1 of X is 3"),
        ([[1], [], [2, None]], ValueError, "row 2 of X has a missing symbol"),
        ([], ValueError, "no sequences"),
        ([[], []], ValueError, "0 symbols"),
        ([range(50_000)], ValueError, "50,000 symbols"),
    ],
)
def test_bad_sequences_are_refused_by_name(X, error, message):
    with pytest.raises(error, match=message):
        MarkovMixture().fit(X)


def test_parameters_that_cannot_fit_in_memory_are_refused(monkeypatch):
    monkeypatch.setattr("gpuclust.mixture.base.free_host_memory", lambda: 10**8)
    with pytest.raises(MemoryError, match="250,500 parameters"):
        MarkovMixture(10).fit([range(500)] * 10)
