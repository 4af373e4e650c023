"""`EmbeddingClustering` beside EVoC and spherical k-means, by ARI on sets with known classes.

python -m bench.embeddings           # once
python -m bench.embedding_quality    # needs: pip install evoc

All use their defaults. EVoC's noise joins the nearest cluster, as that raises its scores; they are
kept beside the embeddings, since they take longest. Exits with 1 if a target is missed.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import partial
from hashlib import sha256
from importlib.metadata import version

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.datasets import load_digits
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

from bench import embeddings
from bench.real_data import INTENTS, Labelled, load_embeddings
from gpuclust import EmbeddingClustering, KMeans

_MARGIN = 0.03
_COLUMNS = (
    *("set", "rows", "classes", "ARI", "clusters", "best layer's ARI", "EVoC's ARI"),
    *("EVoC's clusters", "ARI with k", "spherical k-means"),
)

Sets = Iterator[tuple[str, Labelled]]


def whole_sets() -> Sets:
    yield from ((name, load_embeddings(name)) for name in embeddings.FILES)
    X, digits = load_digits(return_X_y=True)
    yield "digits", Labelled(X.astype(np.float32), digits)


def subsets() -> Sets:
    for name in INTENTS:
        for k in 3, 5, 7, 10:
            yield f"{name}, {k} intents", load_embeddings(name, k)
    X, topics = load_embeddings("reuters_r8")
    small = np.isin(topics, np.argsort(np.bincount(topics))[:6])
    classes = np.unique(topics[small], return_inverse=True)[1]
    yield "reuters_r8, 6 small topics", Labelled(X[small], classes)


def merged_sets() -> Sets:
    """Broad topics: of 15 groups of related intents, by Ward's rule on their means, every third."""
    for name in INTENTS:
        X, intents = load_embeddings(name)
        means = normalize([X[intents == c].mean(axis=0) for c in range(intents.max() + 1)])
        groups = np.append(fcluster(linkage(means, "ward"), 15, "maxclust") - 1, -1)[intents]
        for first in range(2):
            kept = (groups >= 0) & (groups % 3 == first)
            yield f"{name}, 5 broad topics ({'ab'[first]})", Labelled(X[kept], groups[kept] // 3)


def word_counts() -> Sets:
    """No neural model: TF-IDF, reduced to 100 columns."""
    for name, classes in ("banking77", 8), ("clinc150", 40), ("reuters_r8", 8):
        frame = embeddings.read_sentences(name).query("label != 'oos'")
        chosen = np.random.default_rng(1).permutation(frame["label"].unique())[:classes]
        frame = frame[frame["label"].isin(chosen)]
        counts = TfidfVectorizer(sublinear_tf=True, min_df=2).fit_transform(frame["text"])
        X = TruncatedSVD(100, random_state=0).fit_transform(counts).astype(np.float32)
        labels = np.unique(frame["label"], return_inverse=True)[1]
        known = X.any(axis=1)
        yield f"{name}, {classes} classes, TF-IDF", Labelled(X[known], labels[known])


GROUPS: dict[str, Callable[[], Sets]] = {
    "whole": whole_sets,
    "subsets": subsets,
    "merged": merged_sets,
    "words": word_counts,
}


def evoc_labels(X: np.ndarray, seed: int) -> np.ndarray:
    key = sha256(X.tobytes() + f"{seed} {version('evoc')}".encode()).hexdigest()[:16]
    path = embeddings.cache_file(f"evoc-{key}")
    if not path.exists():
        from evoc import EVoC

        np.save(path, EVoC(random_state=seed).fit_predict(X))
    labels = np.load(path)
    clusters = np.unique(labels[labels >= 0])
    if not len(clusters):
        return np.zeros_like(labels)
    centres = normalize([X[labels == cluster].mean(axis=0) for cluster in clusters])
    return np.where(labels >= 0, labels, clusters[(X @ centres.T).argmax(axis=1)])


def agreement(classes: np.ndarray, labels: np.ndarray) -> float:
    return adjusted_rand_score(classes[classes >= 0], labels[classes >= 0])


def scores(data: Labelled, seed: int) -> list[float]:
    """The columns from "ARI" on."""
    X = normalize(data.X)
    ari = partial(agreement, data.classes)
    model = EmbeddingClustering(random_state=seed).fit(X)
    theirs = evoc_labels(X, seed)
    return [
        *(ari(model.labels_), model.n_clusters_, max(map(ari, model.layers_))),
        *(ari(theirs), len(np.unique(theirs))),
        ari(EmbeddingClustering(data.k, random_state=seed).fit_predict(X)),
        ari(KMeans(data.k, metric="cosine", random_state=seed).fit_predict(X)),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    print(f"| {' | '.join(_COLUMNS)} |\n{'| --- ' * len(_COLUMNS)}|")
    missed = False
    for group in options.groups:
        table = []
        for name, data in GROUPS[group]():
            table.append(np.mean([scores(data, seed) for seed in range(options.seeds)], axis=0))
            cells = [f"{x:.0f}" if i in (1, 4) else f"{x:.3f}" for i, x in enumerate(table[-1])]
            print(f"| {name} | {len(data.X):,} | {data.k} | {' | '.join(cells)} |", flush=True)
        means = ["" if i in (1, 4) else f"{x:.3f}" for i, x in enumerate(np.mean(table, axis=0))]
        print(f"| **mean** | | | {' | '.join(means)} |")
        if group == "whole":
            ours, _, _, theirs, _, with_k, k_means = np.transpose(table)
            lead = ours - theirs
            missed = lead.mean() < _MARGIN or lead.min() < -_MARGIN or (with_k < k_means).any()
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
