"""The six data sets of the cube sampling paper, ready to cluster."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

# The file, the paper's sample size, and the categories that are coded as integers.
SETS = {
    "German": ("german.csv", 100, ""),
    "Heart": ("heart.csv", 100, "sex cp fbs restecg exang slope thal"),
    "Satellite": ("satellite.csv.gz", 1000, ""),
    "Adult": ("adult.csv.gz", 1000, ""),
    "Shuttle": ("shuttle.csv.gz", 1000, ""),
    "NSL-KDD": ("nsl_kdd_20.csv.gz", 1000, "land logged_in is_host_login is_guest_login"),
}
# The paper's Tables II to IV: the accuracy of k-prototypes, k-means, hierarchical and spectral.
PUBLISHED = {
    "unsampled": {
        "German": (0.68, 0.53, 0.62, 0.66),
        "Heart": (0.59, 0.52, 0.53, 0.52),
        "Satellite": (0.79, 0.71, 0.72, 0.75),
        "Adult": (0.69, 0.61, 0.67, 0.68),
        "Shuttle": (0.82, 0.82, 0.82, 0.82),
        "NSL-KDD": (0.69, 0.59, 0.69, 0.68),
    },
    "random": {
        "German": (0.51, 0.39, 0.43, 0.45),
        "Heart": (0.48, 0.41, 0.39, 0.42),
        "Satellite": (0.63, 0.53, 0.55, 0.56),
        "Adult": (0.60, 0.54, 0.55, 0.57),
        "Shuttle": (0.69, 0.68, 0.68, 0.69),
        "NSL-KDD": (0.41, 0.37, 0.39, 0.40),
    },
    "cube, pca": {
        "German": (0.68, 0.52, 0.60, 0.64),
        "Heart": (0.59, 0.50, 0.52, 0.51),
        "Satellite": (0.78, 0.69, 0.70, 0.73),
        "Adult": (0.70, 0.60, 0.64, 0.67),
        "Shuttle": (0.82, 0.80, 0.81, 0.82),
        "NSL-KDD": (0.69, 0.56, 0.66, 0.67),
    },
}


class Problem(NamedTuple):
    name: str
    table: pd.DataFrame  # numbers standardised over all rows, so that all costs share one scale
    numeric: np.ndarray  # the same costs between rows: a category is columns of 0 and 1/2
    classes: np.ndarray
    size: int

    @property
    def k(self) -> int:
        return int(self.classes.max()) + 1

    @property
    def floor(self) -> float:
        """The share of the largest class, which is the least purity there can be."""
        return float(np.bincount(self.classes).max() / len(self.classes))


def load(folder: Path, name: str) -> Problem:
    file, size, coded = SETS[name]
    frame = pd.read_csv(folder / file, na_values="?")
    label = frame.pop(frame.columns[-1])
    numbers = frame.drop(columns=coded.split()).select_dtypes("number")
    categories = frame.drop(columns=numbers.columns).astype("category")
    numbers = ((numbers - numbers.mean()) / numbers.std(ddof=0)).fillna(0.0)
    table = pd.concat([numbers, categories], axis="columns")
    levels = [pd.get_dummies(column).to_numpy() / 2 for _, column in categories.items()]
    classes, _ = pd.factorize(label > 0 if name == "Heart" else label)
    return Problem(name, table, np.hstack([numbers.to_numpy(), *levels]), classes, size)
