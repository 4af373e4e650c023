"""Public data with known classes: sixteen tables, thirteen shapes and three sets of embeddings."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets

from bench import embeddings, paper_data
from bench.workloads import data_folder
from gpuclust import read_table

_MOST_ROWS = 2500
_FILES = {
    "thyroid": "labelled/thy.arff",
    "glass": "labelled/glass.arff",
    "segment": "labelled/segment.arff",
    "zoo": "labelled/zoo.arff",
    "iris": "classic/iris.csv",
    "vote": "arff/vote.arff",
    "Ljubljana cancer": "arff/breast-cancer.arff",
    "labor": "arff/labor.arff",
    "wholesale": "business/wholesale.csv",
}
_BUNDLED = {"wine": datasets.load_wine, "Wisconsin cancer": datasets.load_breast_cancer}
TABLES = (*_BUNDLED, *_FILES, "Satellite", "Heart", "German", "Adult", "NSL-KDD")
SHAPES = (
    *("Aggregation", "COP", "smile1", "smile2", "smile3", "jain", "flame", "spiral", "3-spiral"),
    *("R15", "D31", "compound", "s-set1"),
)
INTENTS = ("banking77", "clinc150")


class MissingDataError(Exception):
    """Says what is missing, and how to get it."""


class Labelled(NamedTuple):
    X: pd.DataFrame | np.ndarray
    classes: np.ndarray  # from 0; a row of class -1 is clustered but not scored

    @property
    def k(self) -> int:
        return int(self.classes.max()) + 1


def load_table(name: str) -> Labelled:
    """Up to 2,500 random rows, as a frame of numbers and categories with its blanks."""
    if name in _BUNDLED:
        frame, label = _BUNDLED[name](return_X_y=True, as_frame=True)
    elif name in _FILES:
        frame = read_table(_existing(_FILES[name]))
        if name == "wholesale":
            label = frame["Channel"]
            frame = frame.iloc[:, -6:]  # the sums spent
        else:
            label = frame.pop(frame.columns[-1])
        if name == "zoo":
            frame = frame.astype("category")
    else:
        file, _, coded = paper_data.SETS[name]
        frame = pd.read_csv(_existing(f"uci/{file}"), na_values="?")
        label = frame.pop(frame.columns[-1])
        words = frame.select_dtypes(exclude="number").columns
        frame = frame.astype(dict.fromkeys([*words, *coded.split()], "category"))
        if name == "Heart":
            label = label > 0
        if name == "NSL-KDD":
            label = label.where(label.isin(label.value_counts().index[:2]), "other")
    rows = np.sort(np.random.default_rng(0).permutation(len(frame))[:_MOST_ROWS])
    return Labelled(frame.iloc[rows].reset_index(drop=True), pd.factorize(label.iloc[rows])[0])


def as_matrix(frame: pd.DataFrame) -> np.ndarray:
    """Standardised numbers with the mean for blanks, and a column of 0 and 1 for each level."""
    numbers = frame.select_dtypes("number").astype(float)
    standardised = ((numbers - numbers.mean()) / numbers.std(ddof=0)).fillna(0.0)
    levels = [pd.get_dummies(frame[name]) for name in frame if name not in numbers]
    return np.hstack([standardised, *levels], dtype=float)


def load_shape(name: str) -> Labelled:
    frame = read_table(_existing(f"shapes/{name}.arff"))
    return Labelled(frame.iloc[:, :2].to_numpy(float), pd.factorize(frame.iloc[:, 2])[0])


def load_embeddings(name: str, intents: int | None = None) -> Labelled:
    """Unit rows of 384 columns, shuffled: all of them, or those of some random intents."""
    _existing(embeddings.FILES[name])
    path = embeddings.cache_file(name)
    if not path.exists():
        raise MissingDataError(f"there are no embeddings of {name}; run python -m bench.embeddings")
    intent = embeddings.read_sentences(name)["label"]
    classes = pd.factorize(intent.where(intent != "oos"))[0]  # "out of scope" is no class
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(classes))
    if intents:
        chosen = rng.permutation(classes.max() + 1)[:intents]
        rows = rows[np.isin(classes[rows], chosen)]
        classes = np.searchsorted(np.sort(chosen), classes)
    return Labelled(np.load(path)[rows], classes[rows])


def _existing(file: str) -> Path:
    path = data_folder() / file
    if not path.exists():
        raise MissingDataError(f"there is no {file}; set GPUCLUST_DATA to the data sets' folder")
    return path
