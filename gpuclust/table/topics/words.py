"""The words of a text, in any script, and those that set a group of texts apart.

A saved TF-IDF model holds words as `words_of` gives them, so that function is part of the format.
"""

import html
import re
import unicodedata
from collections.abc import Iterable
from functools import cache

import numpy as np
import scipy.sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

# Thai, Lao, Myanmar, Khmer, kana and Han, which put no spaces between words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff"
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001f3fa\U0001f400-\U0001faff"
_TAG = re.compile(
    r"</?(a|b|blockquote|body|br|code|div|em|font|h[1-6]|head|hr|html|i|img|li|ol|p|pre|script|span"
    r"""|strong|style|table|tbody|td|th|tr|u|ul)(\s+[\w:-]+=("[^"<]*"|'[^'<]*'|[^\s"'<>]+))*\s*/?>""",
    re.IGNORECASE,
)
_LINK = re.compile(r"https?://\S+")
_LONGEST = 20_000  # characters of a text that are read
_FEW_WORDS = 3  # with fewer that recur, words of a single text are listed too
_STEM = 4  # letters that two forms of a word share, at least
_ENDING = 3  # and that they differ by, at most

# scikit-learn's list, less the words that can be a subject, and with what contractions leave.
FUNCTION_WORDS = ENGLISH_STOP_WORDS.difference(
    "amount back bill bottom call computer cry detail empty fill fire front full interest mill "  # noqa: SIM905
    "move name part side system thick thin top".split()
).union("did didn does doesn don hasn haven isn just ll ve wasn won".split())  # noqa: SIM905


def without_markup(text: str) -> str:
    """The start of a text as a reader sees it. Only HTML's own tags go, so x<y stays."""
    return html.unescape(_TAG.sub(" ", text[:_LONGEST])).strip()


def words_of(text: str) -> list[str]:
    """In lower case, without links. An unspaced script gives its pairs of characters."""
    words = []
    plain = unicodedata.normalize("NFKC", _LINK.sub(" ", text)).lower()
    for run, word in _pattern().findall(plain):
        if run:
            words += [run[i : i + 2] for i in range(max(1, len(run) - 1))]
        else:
            words.append(word)
    return words


@cache
def _pattern() -> re.Pattern[str]:
    r"""`\w` alone would cut Hindi and its like at every vowel sign."""
    marks = "".join(c for c in map(chr, range(0x300, 0xE00)) if unicodedata.category(c)[0] == "M")
    letter = rf"[^\W_{_UNSPACED}]"
    return re.compile(rf"([{_UNSPACED}]+)|({letter}(?:{letter}|[{marks}])+|[{_EMOJI}])")


class WordIndex:
    """Which words each text has."""

    def __init__(self, texts: Iterable[str]) -> None:
        lists = [words_of(text) for text in texts]
        self.words = np.array([], object)
        self.presence = scipy.sparse.csr_array((len(lists), 0))
        if any(lists):
            counter = CountVectorizer(analyzer=list, binary=True)
            self.presence = scipy.sparse.csr_array(counter.fit_transform(lists))
            self.words = counter.get_feature_names_out()
        self.is_minor = np.array([w in FUNCTION_WORDS or w.isdecimal() for w in self.words], bool)

    def distinctive(self, labels: np.ndarray, k: int, most: int) -> list[list[str]]:
        """For each of k groups, the words with the largest p log(p / q), the largest first.

        p is the share of the group's texts that have the word, and q that of all other texts.
        A text with a negative label is in no group.
        """
        members = np.flatnonzero(labels >= 0)
        shape = k, len(labels)
        groups = scipy.sparse.csr_array((np.ones(len(members)), (labels[members], members)), shape)
        counts = groups @ self.presence
        totals = self.presence.sum(axis=0)
        found = []
        for group, size in enumerate(np.bincount(labels[members], minlength=k)):
            span = slice(*counts.indptr[group : group + 2])
            terms = counts.indices[span]
            own = counts.data[span]
            inside = own / size
            outside = (totals[terms] - own + 0.5) / (len(labels) - size + 1)
            scores = inside * np.log(inside / outside) if size < len(labels) else inside
            fit = scores > 0
            for better, enough in (~self.is_minor[terms], 1), (own > 1, _FEW_WORDS):
                if np.count_nonzero(fit & better) >= enough:
                    fit &= better
            order = np.lexsort((terms[fit], -scores[fit]))
            found.append(_one_form_each(self.words[terms[fit][order]], most))
        return found


def _one_form_each(words: Iterable[str], most: int) -> list[str]:
    """Of charge, charged and charges, the first."""
    kept: list[str] = []
    for word in words:
        if len(kept) == most:
            break
        if not any(_are_forms(word, other) for other in kept):
            kept.append(word)
    return kept


def _are_forms(word: str, other: str) -> bool:
    shorter, longer = sorted((word, other), key=len)
    stem = max(_STEM, len(shorter) - 1, len(longer) - _ENDING)
    is_inflected = shorter[:stem] == longer[:stem]
    return is_inflected or longer == f"{shorter}s"
