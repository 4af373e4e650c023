"""Vectors of texts from their words alone: TF-IDF, reduced by a truncated SVD."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from gpuclust.released import Stored
from gpuclust.table.topics.words import FUNCTION_WORDS, words_of

_DIMENSIONS = 128
_MOST_TERMS = 20_000
_STEM = 6  # letters of a word that count, so that its forms meet in any language
_FUNCTION_WEIGHT = 0.3


@dataclass(frozen=True)
class TermVectors(Stored):
    """A text's vector is the sum of its terms' vectors, each times 1 + log(count)."""

    terms: list[str]
    vectors: np.ndarray  # (terms, d) float32

    @property
    def width(self) -> int:
        return int(self.vectors.shape[1])

    def embed(self, texts: list[str]) -> np.ndarray:
        """Unit vectors. A text without any of the terms gets zeros."""
        counter = CountVectorizer(analyzer=_terms_of, vocabulary=self.terms, dtype=np.float32)
        counts = counter.transform(texts)
        counts.data = 1 + np.log(counts.data)
        sums = np.asarray(counts @ self.vectors)
        lengths = np.sqrt(np.einsum("ij,ij->i", sums, sums, dtype=np.float64))
        sums /= np.where(lengths > 0, lengths, 1)[:, None]
        return sums


def learn_terms(texts: list[str]) -> TermVectors | None:
    """From different texts. None if they have no word, or if many texts share none."""
    least = 1 if len(texts) <= _DIMENSIONS else 2  # the reduction would lose a term of one text
    counter = CountVectorizer(analyzer=_terms_of, dtype=np.float32)
    if not any(map(words_of, texts)):
        return None
    counts = counter.fit_transform(texts)
    spread = np.bincount(counts.indices)
    kept = np.sort(np.argsort(-spread, kind="stable")[: min(_MOST_TERMS, np.sum(spread >= least))])
    if not len(kept):
        return None
    terms = counter.get_feature_names_out()[kept].tolist()
    tfidf = TfidfTransformer(norm=None, sublinear_tf=True)
    weighted = tfidf.fit_transform(counts[:, kept])
    weights = np.where([term in FUNCTION_WORDS for term in terms], _FUNCTION_WEIGHT, 1)
    weights = weights.astype(np.float32)
    axes = _broad_axes(normalize(weighted @ scipy.sparse.diags_array(weights)))
    vectors = axes.T * (weights * tfidf.idf_)[:, None]
    return TermVectors(terms, np.ascontiguousarray(vectors, np.float32))


def _broad_axes(rows: scipy.sparse.csr_matrix) -> np.ndarray:
    """Singular vectors times their values, so that a theme of many texts outweighs a phrase."""
    from sklearn.decomposition import TruncatedSVD  # for which a table without text need not wait

    if rows.shape[1] == 1:
        return np.ones((1, 1))
    svd = TruncatedSVD(min(_DIMENSIONS, *rows.shape), n_iter=4, random_state=0)
    # One thread, for the same bits on any number. Equal rows have no variance to divide by.
    with threadpool_limits(1), np.errstate(invalid="ignore", divide="ignore"):
        svd.fit(rows)
    return np.asarray(svd.components_ * svd.singular_values_[:, None])


def _terms_of(text: str) -> list[str]:
    return list(map(_stem, words_of(text)))


def _stem(word: str) -> str:
    if len(word) <= 3 or word in FUNCTION_WORDS:
        return word
    return word.removesuffix("s")[:_STEM]
