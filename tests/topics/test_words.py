"""Words, the TF-IDF vectors made of them, and those that tell a group."""

import math

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from gpuclust.table.topics.tfidf import learn_terms
from gpuclust.table.topics.words import WordIndex, without_markup, words_of


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Top-up FAILED, error 404!", ["top", "up", "failed", "error", "404"]),
        ("<p class='x'>Größe &amp; Maß</p><br/>", ["größe", "maß"]),
        ("if low<b and top>mid: =SUM(A1)", ["if", "low", "and", "top", "mid", "sum", "a1"]),
        ("see https://example.org/a?b=1 now", ["see", "now"]),
        ("कार्ड खो गया", ["कार्ड", "खो", "गया"]),
        ("visa信用卡", ["visa", "信用", "用卡"]),
        ("👍 ???", ["👍"]),
    ],
)
def test_words_in_any_script(text, words):
    assert words_of(without_markup(text)) == words


def random_texts(rng, n):
    words = [f"w{i}" for i in range(25)]
    return [" ".join(rng.choice(words, rng.integers(2, 9))) for _ in range(n)]


def test_vectors_are_scikit_learns_tfidf_on_its_weighted_singular_vectors():
    texts = random_texts(np.random.default_rng(0), 60)
    rows = TfidfVectorizer(sublinear_tf=True).fit_transform(texts).toarray()
    _, values, axes = np.linalg.svd(rows, full_matrices=False)
    expected = normalize(rows @ axes.T * values)
    found = learn_terms(texts).embed(texts)
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-4)


def test_distinctive_words_follow_their_formula():
    rng = np.random.default_rng(1)
    texts = random_texts(rng, 90)
    labels = rng.integers(-1, 3, 90)
    found = WordIndex(texts).distinctive(labels, 3, 2)
    for group in range(3):
        scores = {}
        for word in sorted({word for text in texts for word in text.split()}):
            has = np.array([word in text.split() for text in texts])
            if (count := has[labels == group].sum()) > 1:
                p = count / np.sum(labels == group)
                q = (has[labels != group].sum() + 0.5) / (np.sum(labels != group) + 1)
                scores[word] = p * math.log(p / q)
        assert found[group] == sorted(scores, key=lambda word: -scores[word])[:2]


def test_function_words_and_second_forms_tell_nothing():
    texts = ["the bill was charged", "the bill has charges", "rain today", "rain again"]
    assert WordIndex(texts).distinctive(np.array([0, 0, 1, 1]), 2, 8)[0] == ["bill", "charged"]
