"""A small fit for each estimator, and for each other shape that its state can take.

The stored fixtures answer for these tables under these names: add to them, but change none.
"""

import numpy as np
import pandas as pd

from gpuclust.persistence.registry import class_of

ROW = np.arange(24)
GROUP = ROW % 3
POINTS = np.column_stack([10 * GROUP + ROW * 7 % 11 / 8, 1 + GROUP**2 + ROW * 5 % 13 / 16])
FRAME = pd.DataFrame(POINTS, columns=["x", "y"])
MIXED = FRAME.assign(
    y=FRAME["y"].where(ROW != 4),
    plan=pd.Series(np.array(["basic", "plus", "größer"], object)[GROUP]).where(ROW != 7),
    size=pd.Categorical.from_codes((GROUP + ROW // 20) % 3, ["S", "M", "L"], ordered=True),
    paid=GROUP > 0,
)
DISTANCES = np.abs(POINTS[:, None] - POINTS).sum(axis=2)
WORDS = [["aaaa", "bbbbbbb", "cdcdcdcdcd"][i % 3] + "xyz"[: i % 4] for i in ROW]
COUNTS = np.column_stack([9 * GROUP + ROW % 2, 20 - 9 * GROUP + ROW % 4, ROW % 5])
SUBJECTS = ["Lost <b>cards</b> were stolen", "die größere Lieferung fehlt", "信用卡丢失"]
TICKETS = FRAME.assign(body=[f"{SUBJECTS[i % 3]} x{i % 4}" for i in ROW])


def new(name, *arguments, **options):
    model = class_of(name)(*arguments, **options)
    fixed = {"random_state": 0, "device": "cpu"}
    return model.set_params(**{k: v for k, v in fixed.items() if k in model.get_params(False)})


def cases():
    """Name -> (unfitted estimator, table). A name starts with the estimator's."""

    def sampled(*inner, **options):
        return new("SampledClustering", new(*inner, **options), 18)

    def table(method, **options):
        return new("TableClustering", 3, method=method, **options), MIXED

    return {
        "AgglomerativeClustering": (new("AgglomerativeClustering", 3), POINTS),
        "BayesianGaussianMixture": (new("BayesianGaussianMixture", 3), FRAME),
        "BisectingKMeans": (new("BisectingKMeans", 3), FRAME),
        "DBSCAN": (new("DBSCAN", 2.0), FRAME),
        "DBSCAN-precomputed": (new("DBSCAN", 2.0, metric="precomputed"), DISTANCES),
        "DBSCAN-words": (new("DBSCAN", 2.0, metric="levenshtein"), WORDS),
        "DivisiveClustering": (new("DivisiveClustering", 3), POINTS),
        "DivisiveClustering-planes": (new("DivisiveClustering", 3, method="bisecting"), FRAME),
        "DivisiveClustering-rules": (new("DivisiveClustering", 3, method="monothetic"), MIXED),
        "EmbeddingClustering": (new("EmbeddingClustering", 3), FRAME),
        "ExponentialMixture": (new("ExponentialMixture", 2), COUNTS[:, :2] ** 2 + 0.5),
        "GaussianMixture": (new("GaussianMixture", 3), FRAME),
        "HDBSCAN": (new("HDBSCAN", 5, 3), POINTS),
        "HDBSCAN-gower": (new("HDBSCAN", 5, 3, metric="gower"), MIXED),
        "KMeans": (new("KMeans", 3, feature_weights=[1, 2]), FRAME),
        "KMeans-cosine": (new("KMeans", 3, metric="cosine", swaps=1), POINTS),
        "KMedoids": (new("KMedoids", 3), POINTS),
        "KMedoids-gower": (new("KMedoids", 3, metric="gower"), MIXED),
        "KMedoids-mahalanobis": (new("KMedoids", 3, metric="mahalanobis"), POINTS),
        "KMedoids-precomputed": (new("KMedoids", 3, metric="precomputed"), DISTANCES),
        "KMedoids-words": (new("KMedoids", 3, metric="levenshtein"), WORDS),
        "KModes": (new("KModes", 3), MIXED[["plan", "size", "paid"]]),
        "KPrototypes": (new("KPrototypes", 3), MIXED),
        "LatentClassMixture": (new("LatentClassMixture", 3), MIXED.assign(new=ROW % 2)),
        "MarkovMixture": (new("MarkovMixture", 3), [list(word) for word in WORDS]),
        "MiniBatchKMeans": (new("MiniBatchKMeans", 3), POINTS),
        "MultinomialMixture": (new("MultinomialMixture", 3), COUNTS),
        "PoissonMixture": (new("PoissonMixture", 3), COUNTS),
        "SampledClustering": (sampled("KPrototypes", 3), MIXED),
        "SampledClustering-tree": (sampled("AgglomerativeClustering", 3), POINTS),
        "SpectralClustering": (new("SpectralClustering", 3, n_neighbors=5), POINTS),
        "TableClustering": table("auto", label="paid", scale="standard"),
        "TableClustering-auto": (new("TableClustering", [2, 3], n_init=1, scale="standard"), MIXED),
        "TableClustering-baseline": table("kprototypes"),
        "TableClustering-gmm": table("gmm"),
        "TableClustering-kmeans": table("kmeans", sample_size=18),
        "TableClustering-text": (new("TableClustering", 3, linkage="ward", text="body"), TICKETS),
        "TableClustering-tree": table("agglomerative"),
    }


def answers(model, X):
    """What a user can get from a fitted model, as lists of numbers."""
    found = {"labels_": model.labels_} if hasattr(model, "labels_") else {}
    for method in ("predict", "score", "predict_proba", "transform", "assign"):
        if hasattr(model, method):
            found[method] = getattr(model, method)(X)
    return {name: np.asarray(value, float).tolist() for name, value in found.items()}
