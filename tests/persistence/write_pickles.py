"""Pickle each case as a release fits it, with the answers that it gives.

PYTHONPATH=RELEASE_CHECKOUT python tests/persistence/write_pickles.py

Run it with the oldest supported dependencies: their pickles open under later versions, and not the
reverse. It is run as a file, so that `gpuclust` and the cases are the release's own.
"""

import json
import pickle
from pathlib import Path

from scipy.spatial.distance import cityblock

import gpuclust
from tests.persistence.cases import DISTANCES, POINTS, answers, cases, new

PICKLES = Path(__file__).parent / "fixtures" / "pickles"


def pickle_cases():
    """The cases of model files, and models that only a pickle can hold or that they leave out."""
    from sklearn.cluster import KMeans

    kernel = new("SpectralClustering", 3, affinity="rbf", assign_labels="cluster_qr")
    return cases() | {
        "KMedoids-function": (new("KMedoids", 3, metric=cityblock), POINTS),
        "AgglomerativeClustering-function": (
            new("AgglomerativeClustering", 3, linkage="average", metric=cityblock),
            POINTS,
        ),
        "SampledClustering-foreign": (
            new("SampledClustering", KMeans(3, random_state=0), 18),
            POINTS,
        ),
        "SpectralClustering-kernel": (kernel, POINTS),
        "SpectralClustering-distances": (
            new("SpectralClustering", 3, n_neighbors=5, metric="precomputed"),
            DISTANCES,
        ),
    }


def main():
    folder = PICKLES / gpuclust.__version__
    folder.mkdir(parents=True)  # those of a release are never replaced
    for name, (model, X) in pickle_cases().items():
        model.fit(X)
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=5))
        (folder / f"{name}.json").write_text(json.dumps(answers(model, X)) + "\n")
    print(f"pickled the models of {gpuclust.__file__} in {folder}")


if __name__ == "__main__":
    main()
